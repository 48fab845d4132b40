"use strict";(self.rspackChunkjupyter_hangwatch=self.rspackChunkjupyter_hangwatch||[]).push([[266],{646(t,a,e){var r=e(601),n=e.n(r),o=e(314),i=(e.n(o))()(n());i.push([t.id,`.hangwatch-panel {
  --jp-sidebar-min-width: min(380px, 40vw);

  background: var(--jp-layout-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
  overflow-y: auto;
}
.hangwatch-panel h2 {
  margin: 0;
  padding: 8px 12px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  font-size: var(--jp-ui-font-size0);
  font-weight: 600;
  letter-spacing: 1px;
  text-transform: uppercase;
}
.hangwatch-panel ul[aria-label] {
  list-style: none;
  margin: 0;
  padding: 0;
}
.hangwatch-card {
  margin: 4px 0 4px calc(var(--jp-cell-prompt-width) + var(--jp-cell-collapser-width));
}

:is(.hangwatch-panel, .hangwatch-card) p {
  margin: 0 0 4px;
}
:is(.hangwatch-panel, .hangwatch-card) p:empty {
  margin: 0;
}
.hangwatch-panel .hangwatch-note {
  display: block;
  margin: 8px 12px 14px;
  color: var(--jp-ui-font-color2);
}
.hangwatch-panel label.hangwatch-note {
  display: flex;
  align-items: center;
  gap: 6px;
  color: inherit;
  cursor: pointer;
}
.hangwatch-note input.jp-mod-styled {
  height: auto;
  margin: 0;
}
.hangwatch-note pre {
  color: var(--jp-ui-font-color1);
  font-family: var(--jp-code-font-family);
  white-space: pre-wrap;
  user-select: all;
}
.hangwatch-muted {
  color: var(--jp-ui-font-color2);
  font-weight: 400;
}
.hangwatch-one-line {
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}

.hangwatch-row {
  box-sizing: border-box;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  border-left: 3px solid transparent;
}
[aria-label='Kernels'] > .hangwatch-row[data-state='stalled'] {
  border-left-color: var(--jp-warn-color1);
}
.hangwatch-row[data-state='died'] {
  border-left-color: var(--jp-error-color1);
}
.hangwatch-row[data-state='stalled'] .hangwatch-headline {
  font-weight: 600;
}
.hangwatch-row-head {
  display: flex;
  align-items: center;
  gap: 4px;
  width: 100%;
  padding: 5px 12px 5px 3px;
  border: 0;
  background: none;
  color: inherit;
  font: inherit;
  text-align: left;
  cursor: pointer;
}
.hangwatch-row-head:hover {
  background: var(--jp-layout-color2);
}
.hangwatch-row-head svg {
  display: block;
}
.hangwatch-name {
  flex: 1;
  overflow: hidden;
  text-overflow: ellipsis;
  white-space: nowrap;
}
.hangwatch-badge {
  color: var(--jp-ui-font-color2);
  font-variant-numeric: tabular-nums;
  white-space: nowrap;
}
.hangwatch-row-body {
  padding: 0 12px 0 23px;
  line-height: 1.5;
  overflow-wrap: anywhere;
  user-select: text;
}
.hangwatch-row-head[aria-expanded='true'] + .hangwatch-row-body {
  padding-bottom: 8px;
}
.hangwatch-row-body .hw-chart {
  min-width: 0;
}
.hangwatch-row-body .hw-stack {
  margin-left: 0;
}

.hangwatch-kept {
  padding: 5px 12px 2px 26px;
  border-bottom: var(--jp-border-width) solid var(--jp-border-color2);
  overflow-wrap: anywhere;
}
.hangwatch-kept-head {
  display: flex;
  gap: 4px;
  margin-bottom: 5px;
}
.hangwatch-card .hangwatch-rescue {
  padding: 2px 0 1px 12px;
  border-left: 3px solid var(--jp-brand-color1);
  color: var(--jp-ui-font-color1);
  font-size: var(--jp-ui-font-size1);
}

.hangwatch-buttons,
.hangwatch-formats {
  display: flex;
  flex-wrap: wrap;
  gap: 6px;
}
.hangwatch-buttons:not(:empty) {
  margin: 9px 0 6px;
}
.hangwatch-formats {
  width: 100%;
}
.hw .hangwatch-buttons button.jp-mod-styled {
  height: 26px;
  line-height: 26px;
  padding: 0 10px;
  letter-spacing: 0;
  border-radius: var(--jp-border-radius);
  cursor: pointer;
}
.hw .hangwatch-buttons button.hangwatch-plain {
  background: var(--jp-layout-color2);
  color: var(--jp-ui-font-color1);
}
.hangwatch-quiet-buttons:not(:empty) {
  gap: 0 14px;
  margin: 0 0 4px;
}

.hw .hangwatch-quiet-buttons > button.hangwatch-plain {
  height: 22px;
  line-height: 22px;
  padding: 0;
  background: none;
  color: var(--jp-content-link-color);
}

.hw .hangwatch-quiet-buttons > button:hover {
  text-decoration: underline;
}

.hw .hangwatch-buttons button:disabled {
  opacity: 0.5;
  cursor: default;
}

button.hangwatch-status {
  display: flex;
  align-items: center;
  gap: 4px;
  height: 100%;
  padding: 0 6px;
  border: 0;
  background: none;
  font-variant-numeric: tabular-nums;
  white-space: nowrap;
  cursor: pointer;
}
.hangwatch-status svg {
  display: block;
}
button.hangwatch-status[data-state='stalled'] {
  box-shadow: inset 0 -3px var(--jp-warn-color1);
  font-weight: 600;
}
`,""]),e.d(a,{},{A:i})},314(t){t.exports=function(t){var a=[];return a.toString=function(){return this.map(function(a){var e="",r=void 0!==a[5];return a[4]&&(e+="@supports (".concat(a[4],") {")),a[2]&&(e+="@media ".concat(a[2]," {")),r&&(e+="@layer".concat(a[5].length>0?" ".concat(a[5]):""," {")),e+=t(a),r&&(e+="}"),a[2]&&(e+="}"),a[4]&&(e+="}"),e}).join("")},a.i=function(t,e,r,n,o){"string"==typeof t&&(t=[[null,t,void 0]]);var i={};if(r)for(var c=0;c<this.length;c++){var p=this[c][0];null!=p&&(i[p]=!0)}for(var h=0;h<t.length;h++){var l=[].concat(t[h]);r&&i[l[0]]||(void 0!==o&&(void 0===l[5]||(l[1]="@layer".concat(l[5].length>0?" ".concat(l[5]):""," {").concat(l[1],"}")),l[5]=o),e&&(l[2]&&(l[1]="@media ".concat(l[2]," {").concat(l[1],"}")),l[2]=e),n&&(l[4]?(l[1]="@supports (".concat(l[4],") {").concat(l[1],"}"),l[4]=n):l[4]="".concat(n)),a.push(l))}},a}},601(t){t.exports=function(t){return t[1]}},665(t,a,e){e.r(a);var r=e(72),n=e.n(r),o=e(825),i=e.n(o),c=e(659),p=e.n(c),h=e(56),l=e.n(h),s=e(540),d=e.n(s),u=e(113),g=e.n(u),w=e(646),f={};f.styleTagTransform=g(),f.setAttributes=l(),f.insert=p().bind(null,"head"),f.domAPI=i(),f.insertStyleElement=d(),n()(w.A,f);let v=w.A&&w.A.locals?w.A.locals:void 0;e.d(a,{},{default:v})},72(t){var a=[];function e(t){for(var e=-1,r=0;r<a.length;r++)if(a[r].identifier===t){e=r;break}return e}function r(t,r){for(var n={},o=[],i=0;i<t.length;i++){var c=t[i],p=r.base?c[0]+r.base:c[0],h=n[p]||0,l="".concat(p," ").concat(h);n[p]=h+1;var s=e(l),d={css:c[1],media:c[2],sourceMap:c[3],supports:c[4],layer:c[5]};if(-1!==s)a[s].references++,a[s].updater(d);else{var u=function(t,a){var e=a.domAPI(a);return e.update(t),function(a){a?(a.css!==t.css||a.media!==t.media||a.sourceMap!==t.sourceMap||a.supports!==t.supports||a.layer!==t.layer)&&e.update(t=a):e.remove()}}(d,r);r.byIndex=i,a.splice(i,0,{identifier:l,updater:u,references:1})}o.push(l)}return o}t.exports=function(t,n){var o=r(t=t||[],n=n||{});return function(t){t=t||[];for(var i=0;i<o.length;i++){var c=e(o[i]);a[c].references--}for(var p=r(t,n),h=0;h<o.length;h++){var l=e(o[h]);0===a[l].references&&(a[l].updater(),a.splice(l,1))}o=p}}},659(t){var a={};t.exports=function(t,e){var r=function(t){if(void 0===a[t]){var e=document.querySelector(t);if(window.HTMLIFrameElement&&e instanceof window.HTMLIFrameElement)try{e=e.contentDocument.head}catch(t){e=null}a[t]=e}return a[t]}(t);if(!r)throw Error("Couldn't find a style target. This probably means that the value for the 'insert' parameter is invalid.");r.appendChild(e)}},540(t){t.exports=function(t){var a=document.createElement("style");return t.setAttributes(a,t.attributes),t.insert(a,t.options),a}},56(t,a,e){t.exports=function(t){var a=e.nc;a&&t.setAttribute("nonce",a)}},825(t){t.exports=function(t){if("u"<typeof document)return{update:function(){},remove:function(){}};var a=t.insertStyleElement(t);return{update:function(e){var r,n,o;r="",e.supports&&(r+="@supports (".concat(e.supports,") {")),e.media&&(r+="@media ".concat(e.media," {")),(n=void 0!==e.layer)&&(r+="@layer".concat(e.layer.length>0?" ".concat(e.layer):""," {")),r+=e.css,n&&(r+="}"),e.media&&(r+="}"),e.supports&&(r+="}"),(o=e.sourceMap)&&"u">typeof btoa&&(r+="\n/*# sourceMappingURL=data:application/json;base64,".concat(btoa(unescape(encodeURIComponent(JSON.stringify(o))))," */")),t.styleTagTransform(r,a,t.options)},remove:function(){var t;null===(t=a).parentNode||t.parentNode.removeChild(t)}}}},113(t){t.exports=function(t,a){if(a.styleSheet)a.styleSheet.cssText=t;else{for(;a.firstChild;)a.removeChild(a.firstChild);a.appendChild(document.createTextNode(t))}}}}]);