import { LabIcon } from '@jupyterlab/ui-components';

export const pulseIcon = new LabIcon({
  name: 'jupyter_hangwatch:pulse',
  svgstr:
    '<svg xmlns="http://www.w3.org/2000/svg" width="16" viewBox="0 0 24 24">' +
    '<path class="jp-icon3" fill="none" stroke="#616161" stroke-width="2.2" stroke-linecap="round" ' +
    'stroke-linejoin="round" d="M2 12h3l3-7 4 14 3-7h7"/></svg>'
});
