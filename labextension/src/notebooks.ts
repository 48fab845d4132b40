/** From a kernel to its notebook, and back. */
import { JupyterFrontEnd } from '@jupyterlab/application';
import { INotebookTracker, NotebookActions, NotebookPanel } from '@jupyterlab/notebook';

import { IKernel, IRescue } from './api';
import { shortName } from './words';

export class Notebooks {
  constructor(
    private readonly app: JupyterFrontEnd,
    readonly tracker: INotebookTracker
  ) {}

  get currentKernel(): string | undefined {
    return this.tracker.currentWidget?.sessionContext.session?.kernel?.id;
  }

  title(kernel: IKernel): string {
    const path = this.path(kernel);
    return path ? this.name(path) : this.session(kernel.id)?.name || `${kernel.name} (${kernel.id.slice(0, 8)})`;
  }

  /** With as many of its folders as tell it from the running notebooks, and from `others`. */
  name(path: string, others: string[] = []): string {
    const running = [...this.app.serviceManager.sessions.running()].map(session => session.path);
    return shortName(path, [...running, ...others]);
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
    const notebook = (await this.open(kernel))?.content;
    const isRunning = (id: string, source: string) => id === kernel.cell || (!!source && source === kernel.source);
    const index = notebook?.widgets.findIndex(({ model }) => isRunning(model.id, model.sharedModel.getSource())) ?? -1;
    if (notebook && index >= 0) {
      notebook.activeCellIndex = index;
      await notebook.scrollToItem(index, 'start');
    }
  }

  /** In a new cell, so that the user sees what came back. */
  async restore(kernel: IKernel, rescue: IRescue): Promise<void> {
    const panel = await this.open(kernel);
    if (panel) {
      const index = panel.content.widgets.findIndex(cell => cell.model.id === rescue.cell);
      if (index >= 0) {
        panel.content.activeCellIndex = index;
      }
      NotebookActions.insertBelow(panel.content);
      NotebookActions.changeCellType(panel.content, 'code');
      panel.content.activeCell?.model.sharedModel.setSource(rescue.code);
      await NotebookActions.run(panel.content, panel.sessionContext);
    }
  }

  async restart(kernel: IKernel): Promise<void> {
    const [panel] = this.panels(kernel);
    if (panel) {
      return panel.sessionContext.restartKernel();
    }
    const model = { id: kernel.id, name: kernel.name };
    const connection = this.app.serviceManager.kernels.connectTo({ model, handleComms: false });
    await connection.restart().finally(() => connection.dispose());
  }

  private async open(kernel: IKernel): Promise<NotebookPanel | null> {
    // Asked to open a notebook that is open already, Notebook 7 would move it to a new tab.
    const panel: unknown =
      this.panels(kernel)[0] ?? (await this.app.commands.execute('docmanager:open', { path: this.path(kernel) }));
    if (!(panel instanceof NotebookPanel) || !panel.isAttached) {
      return null; // Notebook 7 has opened it in a tab of its own.
    }
    this.app.shell.activateById(panel.id);
    await Promise.all([panel.context.ready, panel.revealed, panel.sessionContext.ready]);
    return panel;
  }

  private session(id: string) {
    return [...this.app.serviceManager.sessions.running()].find(session => session.kernel?.id === id);
  }

  private panels(kernel: IKernel): NotebookPanel[] {
    return this.tracker.filter(panel => panel.sessionContext.session?.kernel?.id === kernel.id);
  }
}
