/** Keeps what stands under a cell true after a reload, a restart or a death, when the kernel's own card cannot. */
import { CodeCell } from '@jupyterlab/cells';
import { NotebookActions, NotebookPanel } from '@jupyterlab/notebook';
import { ReactWidget } from '@jupyterlab/ui-components';
import { PanelLayout } from '@lumino/widgets';
import React from 'react';

import { Actions } from './actions';
import { IKernel, IOverview, IReport, IRescue } from './api';
import { WaitingRescues } from './rescues';
import { KernelDetails, StoredDetails } from './rows';

/** The card is three outputs in a row, and the first has our metadata. */
const OUTPUTS_OF_A_CARD = 3;
const DAY = 86_400;

/** The last words of each card that has given way to a live one. They come back as one line when that run ends. */
const lastHeadlines = new WeakMap<object, string>();

class CellCard extends ReactWidget {
  content: React.JSX.Element | null = null;

  protected render(): React.JSX.Element | null {
    return this.content;
  }
}

export class CellCards {
  private readonly cards = new Map<CodeCell, CellCard>();
  /** The deaths whose cell has been run again. */
  private readonly superseded = new Set<string>();

  constructor(private readonly actions: Actions) {
    actions.monitor.changed.connect(({ overview }) => this.update(overview));
    NotebookActions.executionScheduled.connect((_, { cell }) => {
      const recent = actions.monitor.overview?.recent ?? [];
      lastHeadlines.delete(cell);
      recent.filter(report => report.cell === cell.model.id).forEach(report => this.superseded.add(report.id));
      this.update(actions.monitor.overview);
    });
  }

  private update(overview: IOverview | null): void {
    const wanted = new Map<CodeCell, React.JSX.Element>();
    this.actions.notebooks.tracker.forEach(panel => overview && this.collect(panel, overview, wanted));
    for (const [cell, card] of this.cards) {
      if (!wanted.has(cell) || card.isDisposed) {
        card.dispose();
        this.cards.delete(cell);
      }
    }
    for (const [cell, content] of wanted) {
      const card = this.cards.get(cell) ?? new CellCard();
      if (!card.parent) {
        card.addClass('hangwatch-card');
        (cell.layout as PanelLayout).addWidget(card);
        this.cards.set(cell, card);
      }
      card.content = content;
      card.update();
    }
  }

  private collect(panel: NotebookPanel, { recent }: IOverview, wanted: Map<CodeCell, React.JSX.Element>): void {
    const { actions } = this;
    const kernel = actions.monitor.kernel(panel.sessionContext.session?.kernel?.id);
    const reports = recent.filter(report => report.path === panel.context.path);
    if (!kernel || kernel.state === 'unknown') {
      return;
    }
    const cells = panel.content.widgets.filter(cell => cell instanceof CodeCell);
    // A cell that was never saved is gone after a reload, and the last one stands in for it.
    const placeOf = (rescue: IRescue) => cells.find(cell => cell.model.id === rescue.cell) ?? cells[cells.length - 1];
    for (const cell of cells.filter(each => !each.isPlaceholder())) {
      // While this page is still hearing from the cell, the kernel's own card is live.
      const future = cell.outputArea.future as typeof cell.outputArea.future | null;
      if (future && !future.isDisposed) {
        continue;
      }
      const isRunning = kernel.cell === cell.model.id;
      const last = reports.find(report => report.cell === cell.model.id);
      replaceOldCard(cell, isRunning, last);
      const headline = lastHeadlines.get(cell);
      if (headline && !isRunning) {
        lastHeadlines.delete(cell);
        cell.model.outputs.add(endedLine(headline));
      }
      if (isRunning && kernel.offer) {
        wanted.set(cell, <LiveCard kernel={kernel} actions={actions} />);
      } else if (!isRunning) {
        const death = last && this.isNews(last, cell) && <PostMortem report={last} actions={actions} />;
        const rescues = kernel.rescues.filter(rescue => placeOf(rescue) === cell);
        if (death || rescues.length) {
          wanted.set(
            cell,
            <>
              {death}
              <div className="hw">
                <WaitingRescues rescues={rescues} kernel={kernel} actions={actions} />
              </div>
            </>
          );
        }
      }
    }
  }

  private isNews(report: IReport, cell: CodeCell): boolean {
    const isRecent = report.state === 'died' && Date.now() / 1000 - report.time < DAY;
    return isRecent && !this.superseded.has(report.id) && cell.model.executionCount === null;
  }
}

/** Its buttons are dead and its clock has stopped. It gives way to a live card, or to one line. */
function replaceOldCard(cell: CodeCell, isRunning: boolean, report: IReport | undefined): void {
  const outputs = cell.model.outputs.toJSON();
  const stateOf = (output: (typeof outputs)[number]) =>
    (output.metadata as { hangwatch?: { state?: string } } | undefined)?.hangwatch?.state ?? '';
  const first = outputs.findIndex(output => ['quiet', 'stalled'].includes(stateOf(output)));
  const data = outputs[first]?.data as Record<string, string | string[]> | undefined;
  // Without a report of that run, the card may be all that is known of it, as in a batch job's notebook.
  if (!data || !(isRunning || report || cell.outputArea.future) || !String(data['text/html']).includes('hw-top')) {
    return;
  }
  const [headline] = [data['text/plain'] ?? ''].flat().join('').split('\n');
  const isOurs = (output: (typeof outputs)[number]) => /class=\\"hw /.test(JSON.stringify(output.data ?? ''));
  const kept = outputs.filter((output, i) => i < first || i >= first + OUTPUTS_OF_A_CARD || !isOurs(output));
  if (isRunning) {
    lastHeadlines.set(cell, headline ?? '');
  } else {
    kept.splice(first, 0, endedLine(headline ?? ''));
  }
  cell.model.outputs.fromJSON(kept);
}

function endedLine(headline: string) {
  const data = { 'text/plain': `This run has ended. The last report was: ${headline}` };
  return { output_type: 'display_data', data, metadata: { hangwatch: { state: 'ended' } } };
}

function LiveCard({ kernel, actions }: { kernel: IKernel; actions: Actions }): React.JSX.Element {
  return (
    <section className={`hw hw-${kernel.state}`} aria-label="Hangwatch">
      <div className="hw-headline">{kernel.headline}</div>
      <KernelDetails kernel={kernel} actions={actions} isAtCell />
    </section>
  );
}

function PostMortem({ report, actions }: { report: IReport; actions: Actions }): React.JSX.Element {
  return (
    <section className="hw hw-died" aria-label="Hangwatch">
      <span className="hw-headline">{report.headline}</span>
      <span className="hw-time">{new Date(1000 * report.time).toLocaleString()}</span>
      <StoredDetails report={report} actions={actions} />
    </section>
  );
}
