/** The rescues that are kept, in the panel, and those that wait, in a kernel's row and under a cell. */
import React from 'react';

import { Actions } from './actions';
import { IKernel, IRescue } from './api';
import { Action, useFetched } from './parts';

const MOST_NAMES = 8;
const DISCARD = { label: 'Discard…', tooltip: 'Asks first, and then deletes this rescue' };
const STATES: Record<IRescue['state'], string> = {
  saving: 'saving',
  waiting: 'not restored yet',
  'partly restored': 'partly restored',
  restored: 'restored',
  unreadable: 'unreadable'
};

interface IRescueProps {
  rescue: IRescue;
  /** The kernel in which it would be restored. */
  kernel: IKernel | undefined;
  actions: Actions;
}

function Names({ names }: { names: string[] }): React.JSX.Element {
  const more = names.length - MOST_NAMES;
  return (
    <p className="hangwatch-muted" title={names.join(', ')}>
      {names.slice(0, MOST_NAMES).join(', ')}
      {more > 0 && ` and ${more} more`}
    </p>
  );
}

function Buttons({ rescue, kernel, actions, label }: IRescueProps & { label: string }): React.JSX.Element | null {
  const isOpen = !!kernel && !!actions.notebooks.path(kernel);
  const isFree = isOpen && typeof kernel.run !== 'number' && !kernel.busy;
  const obstacle = isOpen ? 'The kernel is running a cell' : 'Open a notebook first';
  const tooltip = isFree ? 'Adds a cell that runs %hangwatch restore' : obstacle;
  const look = rescue.state === 'waiting' ? 'primary' : undefined;
  return rescue.state === 'saving' ? null : (
    <div className="hangwatch-buttons">
      {rescue.state !== 'unreadable' && (
        <Action
          button={{ label, tooltip, look, enabled: isFree }}
          onClick={() => kernel && actions.restore(kernel, rescue)}
        />
      )}
      <Action button={DISCARD} onClick={() => actions.discard(rescue)} />
    </div>
  );
}

export function WaitingRescues({ rescues, ...props }: Omit<IRescueProps, 'rescue'> & { rescues: IRescue[] }) {
  return (
    <>
      {rescues.map(rescue => (
        <div key={rescue.id} className="hangwatch-rescue">
          <p>A rescue is waiting: {rescue.summary}.</p>
          <Names names={rescue.names} />
          <Buttons rescue={rescue} label="Restore variables" {...props} />
        </div>
      ))}
    </>
  );
}

export function RescueList({ actions }: { actions: Actions }): React.JSX.Element {
  const { monitor, notebooks } = actions;
  const rescues = useFetched(() => monitor.api.rescues(), monitor.overview);
  const paths = rescues?.flatMap(each => each.path ?? []);
  return (
    <>
      <h2>Rescues</h2>
      {rescues?.length === 0 && <p className="hangwatch-note">None.</p>}
      <ul aria-label="Rescues">
        {rescues?.map(rescue => {
          const own = monitor.kernel(rescue.kernel ?? undefined);
          const kernel = own && notebooks.path(own) ? own : monitor.kernel(notebooks.currentKernel);
          const saved = rescue.path ? notebooks.name(rescue.path, paths) : 'A kernel with no notebook';
          const label = kernel && kernel !== own ? `Restore in ${notebooks.title(kernel)}` : 'Restore';
          return (
            <li key={rescue.id} className="hangwatch-kept hw">
              <div className="hangwatch-kept-head" title={rescue.file}>
                <span className="hangwatch-name">{own ? notebooks.title(own) : saved}</span>
                <span className="hangwatch-badge">{STATES[rescue.state]}</span>
              </div>
              <p>{rescue.summary}</p>
              <Names names={rescue.names} />
              <p className="hangwatch-muted">{rescue.note}</p>
              <Buttons rescue={rescue} kernel={kernel} actions={actions} label={label} />
            </li>
          );
        })}
      </ul>
    </>
  );
}
