/** The status bar's item: the state of the current notebook's kernel, and for how long. */

import { ReactWidget } from '@jupyterlab/ui-components';
import React from 'react';

import { Actions } from './actions';
import { pulseIcon } from './icon';
import { stateAndTime } from './words';

export class StatusItem extends ReactWidget {
  constructor(private readonly actions: Actions) {
    super();
    this.addClass('jp-mod-highlighted');
    actions.monitor.changed.connect(() => this.update());
  }

  protected render(): React.JSX.Element {
    const { monitor, notebooks } = this.actions;
    const kernel = monitor.kernel(notebooks.currentKernel);
    const absent = monitor.problem === 'off' ? 'hangwatch is off' : monitor.problem ? 'unknown' : 'no kernel';
    return (
      <button
        className="hangwatch-status jp-StatusBar-TextItem"
        data-state={kernel?.state}
        title={kernel?.headline || 'Open the Hangwatch panel'}
        onClick={() => this.actions.reveal(kernel ? `kernels/${kernel.id}` : null)}
      >
        <pulseIcon.react tag="span" width="14px" height="14px" />
        {kernel ? stateAndTime(kernel) : absent}
      </button>
    );
  }
}
