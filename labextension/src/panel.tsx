/** The side panel: all kernels, the troubled ones first, and recent hangs and deaths. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Actions } from './actions';
import { IKernel, IOverview, Subject } from './api';
import { pulseIcon } from './icon';
import { KernelRow, ReportRow } from './rows';

/** Each open row costs a request on every refresh. */
const MOST_OPENED_UNASKED = 3;

export class HangwatchPanel extends ReactWidget {
  /** Rows that the user has folded or unfolded. */
  private readonly chosen = new Map<Subject, boolean>();

  constructor(private readonly actions: Actions) {
    super();
    this.id = 'hangwatch-panel';
    this.addClass('hangwatch-panel');
    this.title.icon = pulseIcon;
    this.title.caption = 'Hangwatch';
    actions.monitor.changed.connect(() => this.update());
    actions.revealed.connect((_, subject) => subject && this.setOpen(subject, true));
  }

  protected onAfterShow(): void {
    this.update();
  }

  protected render(): React.JSX.Element | null {
    const { overview, problem } = this.actions.monitor;
    if (problem === 'off') {
      return <ServerOff />;
    }
    if (!overview) {
      return <p className="hangwatch-note">{problem ? 'The server does not answer.' : 'Loading…'}</p>;
    }
    return this.isVisible ? this.renderOverview(overview) : null;
  }

  private renderOverview({ kernels, recent, autoload }: IOverview): React.JSX.Element {
    const { actions } = this;
    const wantsAttention = (kernel: IKernel, index: number) =>
      (index < MOST_OPENED_UNASKED && !!kernel.offer) || kernel.id === actions.notebooks.currentKernel;
    // A stall that still goes on has its row above.
    const ongoing = kernels.filter(kernel => kernel.state === 'stalled');
    const past = recent.filter(
      each =>
        each.state === 'died' || !ongoing.some(k => k.id === each.kernel && k.execution_count === each.execution_count)
    );
    return (
      <>
        <h2>Kernels</h2>
        {!kernels.length && <p className="hangwatch-note">No kernel is running.</p>}
        <ul aria-label="Kernels">
          {kernels.map((kernel, index) => (
            <KernelRow
              key={kernel.id}
              kernel={kernel}
              actions={actions}
              {...this.fold(`kernels/${kernel.id}`, wantsAttention(kernel, index))}
            />
          ))}
        </ul>
        <label className="hangwatch-note" title="Loads jupyter_hangwatch in each new kernel that has it installed">
          <input
            type="checkbox"
            className="jp-mod-styled"
            checked={autoload}
            onChange={event => actions.setAutoload(event.target.checked)}
          />
          Watch every new kernel
        </label>
        <h2>Recent hangs and deaths</h2>
        {!past.length && <p className="hangwatch-note">None.</p>}
        <ul aria-label="Recent hangs and deaths">
          {past.map(report => (
            <ReportRow
              key={report.id}
              report={report}
              actions={actions}
              {...this.fold(`reports/${report.id}`, false)}
            />
          ))}
        </ul>
      </>
    );
  }

  private fold(subject: Subject, byDefault: boolean) {
    const isOpen = this.chosen.get(subject) ?? byDefault;
    return { isOpen, onToggle: () => this.setOpen(subject, !isOpen) };
  }

  private setOpen(subject: Subject, isOpen: boolean): void {
    this.chosen.set(subject, isOpen);
    this.update();
  }
}

function ServerOff(): React.JSX.Element {
  return (
    <div className="hangwatch-note">
      <p>
        This panel needs its server extension, which is off. Run this where Jupyter is installed, and restart Jupyter:
      </p>
      <pre>jupyter server extension enable jupyter_hangwatch</pre>
      <p>The card under a stuck cell works without it.</p>
    </div>
  );
}
