/** A kernel, and a stored report, as rows of the panel. */

import { PathExt, Time } from '@jupyterlab/coreutils';
import React from 'react';

import { Actions, INTERRUPT } from './actions';
import { IKernel, IReport, Subject } from './api';
import { Action, Export, Prose, ReportDetails, Row } from './parts';
import { stateAndTime } from './words';

interface IProps {
  actions: Actions;
  isOpen: boolean;
  onToggle: () => void;
}

const GO_TO_CELL = { label: 'Go to cell', tooltip: 'Open the notebook at the running cell' };
const DIAGNOSE = { label: 'Diagnose now', tooltip: 'Watch this kernel from outside for a few seconds' };

export function KernelRow({ kernel, actions, ...fold }: IProps & { kernel: IKernel }): React.JSX.Element {
  const subject: Subject = `kernels/${kernel.id}`;
  const isRunning = typeof kernel.run === 'number';
  const isDiagnosing = actions.diagnosing.has(kernel.id);
  const path = actions.notebooks.path(kernel);
  const fallback = kernel.state !== 'idle' ? [INTERRUPT] : [];
  const steps = kernel.offer?.buttons.filter(button => button.step !== 'export') ?? fallback;
  const controls = (
    <>
      <div className="hangwatch-buttons">
        {kernel.state === 'unwatched' && (
          <Action
            button={{ ...DIAGNOSE, look: 'primary', enabled: !isDiagnosing }}
            onClick={() => actions.diagnose(kernel)}
          />
        )}
        {steps.map(button => (
          <Action key={button.step} button={button} onClick={() => actions.step(kernel, button)} />
        ))}
        {isRunning && path && <Action button={GO_TO_CELL} onClick={() => actions.goToCell(kernel)} />}
        {(isRunning || kernel.diagnosis) && <Export actions={actions} subject={subject} />}
      </div>
      <p role="status">
        <Prose text={isDiagnosing ? 'Watching it for a few seconds…' : (kernel.offer?.notice ?? advice(kernel))} />
      </p>
    </>
  );
  return (
    <Row
      state={kernel.state}
      title={actions.notebooks.title(kernel)}
      path={path}
      badge={stateAndTime(kernel)}
      summary={<Summary kernel={kernel} />}
      {...fold}
    >
      {isRunning || kernel.diagnosis ? (
        <ReportDetails key={kernel.run} actions={actions} subject={subject} version={kernel.diagnosis?.time ?? kernel}>
          {controls}
        </ReportDetails>
      ) : (
        controls
      )}
    </Row>
  );
}

function advice({ state, diagnosis }: IKernel): string {
  if (state === 'unwatched' && !diagnosis) {
    return 'Run `%load_ext jupyter_hangwatch` for live reports, a force stop and a rescue of your variables.';
  }
  return state === 'idle' ? 'No watched cell is running.' : '';
}

function Summary({ kernel }: { kernel: IKernel }): React.JSX.Element {
  const { diagnosis, headline, note, first_line: firstLine } = kernel;
  if (diagnosis) {
    return (
      <p className="hangwatch-headline">
        {diagnosis.headline}{' '}
        <span className="hangwatch-muted">as of {new Date(1000 * diagnosis.time).toLocaleTimeString()}</span>
      </p>
    );
  }
  if (headline) {
    return <p className="hangwatch-headline">{headline}</p>;
  }
  const running = firstLine && `In [${kernel.execution_count ?? ' '}]: ${firstLine}`;
  return <p className={`hangwatch-muted ${running ? 'hangwatch-one-line' : ''}`}>{note ?? running}</p>;
}

export function ReportRow({ report, actions, ...fold }: IProps & { report: IReport }): React.JSX.Element {
  const subject: Subject = `reports/${report.id}`;
  return (
    <Row
      state={report.state}
      title={report.path ? PathExt.basename(report.path) : 'A kernel with no notebook'}
      path={report.path}
      badge={`${report.state} ${Time.formatHuman(new Date(1000 * report.time))}`}
      summary={<p>{report.headline}</p>}
      {...fold}
    >
      <ReportDetails actions={actions} subject={subject} version={report.time}>
        <div className="hangwatch-buttons">
          <Export actions={actions} subject={subject} />
        </div>
      </ReportDetails>
    </Row>
  );
}
