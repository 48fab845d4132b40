import { IKernel, State } from './api';

export function duration(seconds: number): string {
  const whole = Math.max(0, Math.floor(seconds));
  const [hours, minutes] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60];
  if (hours) {
    return `${hours} h ${minutes} min`;
  }
  return minutes ? `${minutes} min ${whole % 60} s` : `${whole} s`;
}

export function stateName(state: State): string {
  return state === 'unwatched' ? 'not watched' : state;
}

/** Such as "stalled 42 s". An idle kernel's time would only tick for nothing. */
export function stateAndTime({ state, seconds }: IKernel): string {
  return seconds === undefined || state === 'idle' ? stateName(state) : `${state} ${duration(seconds)}`;
}
