/** From a kernel to its notebook, and back. */

import { JupyterFrontEnd } from '@jupyterlab/application';
import { PathExt } from '@jupyterlab/coreutils';
import { INotebookTracker, NotebookPanel } from '@jupyterlab/notebook';

import { IKernel } from './api';

export class Notebooks {
  constructor(
    private readonly app: JupyterFrontEnd,
    private readonly tracker: INotebookTracker
  ) {}

  get currentKernel(): string | undefined {
    return this.tracker.currentWidget?.sessionContext.session?.kernel?.id;
  }

  title(kernel: IKernel): string {
    const session = this.session(kernel.id);
    const name = session?.type === 'notebook' ? PathExt.basename(session.path) : session?.name;
    return name || `${kernel.name} (${kernel.id.slice(0, 8)})`;
  }

  path(kernel: IKernel): string | undefined {
    const session = this.session(kernel.id);
    return session?.type === 'notebook' ? session.path : undefined;
  }

  isInView(kernel: IKernel): boolean {
    return this.panels(kernel).some(panel => panel.isVisible);
  }

  /** The code of its open notebooks, by which the server can name the lines of a kernel that it was told nothing of. */
  cells(kernel: IKernel): string[] {
    const models = this.panels(kernel).flatMap(panel => panel.content.widgets.map(cell => cell.model));
    return models.filter(model => model.type === 'code').map(model => model.sharedModel.getSource());
  }

  async goToCell(kernel: IKernel): Promise<void> {
    const panel: unknown = await this.app.commands.execute('docmanager:open', { path: this.path(kernel) });
    if (!(panel instanceof NotebookPanel)) {
      return; // Notebook 7 has opened it in a tab of its own.
    }
    await panel.context.ready;
    await panel.revealed;
    const index = panel.content.widgets.findIndex(cell => cell.model.id === kernel.cell);
    if (index >= 0) {
      panel.content.activeCellIndex = index;
      await panel.content.scrollToItem(index, 'start');
    }
  }

  private session(id: string) {
    return [...this.app.serviceManager.sessions.running()].find(session => session.kernel?.id === id);
  }

  private panels(kernel: IKernel): NotebookPanel[] {
    return this.tracker.filter(panel => panel.sessionContext.session?.kernel?.id === kernel.id);
  }
}
