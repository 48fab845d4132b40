/** Polls the server while the tab is in view, and holds its latest answer. */

import { ServerConnection } from '@jupyterlab/services';
import { Poll } from '@lumino/polling';
import { Signal } from '@lumino/signaling';

import { Api, IKernel, IOverview, State } from './api';

const ORDER: State[] = ['stalled', 'quiet', 'working', 'waiting', 'unwatched', 'unknown', 'idle'];

export type Problem = 'off' | 'unreachable';

export class Monitor {
  readonly changed = new Signal<this, void>(this);
  overview: IOverview | null = null;
  problem: Problem | null = null;

  private readonly poll = new Poll({
    auto: false,
    name: 'jupyter_hangwatch:overview',
    factory: () => this.fetch(),
    standby: () => document.hidden
  });

  constructor(readonly api: Api) {
    document.addEventListener('visibilitychange', () => this.refresh());
  }

  setInterval(seconds: number): void {
    this.poll.frequency = { interval: 1000 * seconds, backoff: true, max: 60_000 };
    this.refresh();
  }

  refresh(): void {
    if (!document.hidden) {
      void this.poll.refresh();
    }
  }

  kernel(id: string | undefined): IKernel | undefined {
    return this.overview?.kernels.find(kernel => kernel.id === id);
  }

  private async fetch(): Promise<void> {
    try {
      this.overview = await this.api.overview();
      this.overview.kernels.sort((a, b) => ORDER.indexOf(a.state) - ORDER.indexOf(b.state));
      this.problem = null;
    } catch (error) {
      // An old answer would pass for a current one.
      this.overview = null;
      const isOff = error instanceof ServerConnection.ResponseError && error.response.status === 404;
      this.problem = isOff ? 'off' : 'unreachable';
      throw error;
    } finally {
      this.changed.emit();
    }
  }
}
