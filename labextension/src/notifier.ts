/** Tells of a stall that the user cannot see, and of any death. Each is told once. */

import { Notification } from '@jupyterlab/apputils';
import { PathExt } from '@jupyterlab/coreutils';

import { Actions } from './actions';
import { IKernel, IOverview, Subject } from './api';

export class Notifier {
  ofStalls = true;
  ofDeaths = true;

  /** The notification of each stalled run, or '' if it needed none. */
  private readonly stalls = new Map<string, string>();
  private deaths: Set<string> | null = null;

  constructor(private readonly actions: Actions) {
    actions.monitor.changed.connect(({ overview }) => {
      if (overview) {
        this.tellOfStalls(overview);
        this.tellOfDeaths(overview);
      }
    });
  }

  private tellOfStalls({ kernels }: IOverview): void {
    const key = (kernel: IKernel) => `${kernel.id} ${kernel.run}`;
    for (const [run, notification] of this.stalls) {
      if (!kernels.some(kernel => key(kernel) === run)) {
        this.stalls.delete(run);
        if (notification) {
          Notification.dismiss(notification);
        }
      }
    }
    const { notebooks } = this.actions;
    for (const kernel of kernels.filter(each => each.state === 'stalled' && !this.stalls.has(key(each)))) {
      const message = `${notebooks.title(kernel)}: ${kernel.headline}`;
      const isNews = this.ofStalls && !notebooks.isInView(kernel);
      this.stalls.set(key(kernel), isNews ? Notification.warning(message, this.options(`kernels/${kernel.id}`)) : '');
    }
  }

  private tellOfDeaths({ recent }: IOverview): void {
    const deaths = recent.filter(report => report.state === 'died');
    // Those from before this page was loaded are in the panel, and are no news.
    const told = (this.deaths ??= new Set(deaths.map(death => death.id)));
    for (const death of deaths.filter(each => !told.has(each.id))) {
      told.add(death.id);
      if (this.ofDeaths) {
        const notebook = death.path ? `${PathExt.basename(death.path)}: ` : '';
        Notification.error(notebook + death.headline, this.options(`reports/${death.id}`));
      }
    }
  }

  private options(subject: Subject): Notification.IOptions<never> {
    return { autoClose: false, actions: [{ label: 'Show why', callback: () => this.actions.reveal(subject) }] };
  }
}
