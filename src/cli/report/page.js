'use strict';
const report = JSON.parse(document.getElementById('report').textContent);
const byId = (id) => document.getElementById(id);

// The only way that anything enters the page: strings become text nodes, never markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

const count = (number) => number.toLocaleString('en');

function bytes(number) {
  let unit = 0;
  for (; number >= 1024; number /= 1024) ++unit;
  return unit ? `${number.toFixed(1)} ${' KMGTPE'[unit]}iB` : `${number} B`;
}

function time(seconds) {
  if (seconds >= 1 || seconds === 0) return `${+seconds.toFixed(2)} s`;
  return seconds >= 1e-3 ? `${+(seconds * 1e3).toPrecision(3)} ms` : `${+(seconds * 1e6).toPrecision(3)} µs`;
}

const percent = (part, whole) => `${whole ? 100 * part / whole : 0}%`;
const baseName = (path) => path.split('/').slice(path.endsWith('/__init__.py') ? -2 : -1).join('/');

function where(location, shorten = baseName) {
  if (location.line) return `${shorten(location.file ?? '')}:${location.line}`;
  return location.module ? `${shorten(location.module)}+0x${(location.address ?? 0).toString(16)}` : 'elsewhere';
}

const doing = (site) => [site.call, site.function].filter(Boolean).join(' in ');

// The place, and what tells it from other sites at the same one.
function placeOf(site) {
  const others = (word, locations) => locations.map((location) => make('span', 'other', `${word} ${where(location)}`));
  return make('span', 'where', make('strong', '', where(site)), ...others('from', site.called_from), ...others('via', site.through));
}

function showSummary() {
  const totals = report.totals;
  document.title = `gpuvm report: ${baseName(report.command[0] ?? '')}`;
  byId('command').append(report.command.join(' '));
  byId('facts').append(
      [report.ending, time(report.seconds), `policy ${report.policy}`, `gpuvm ${report.gpuvm_version}`].join(' · '));
  byId('headline').append(report.headline);
  byId('estimate').append(report.estimate ?? '');
  const figures = {
    'In transfers': time(totals.transfer_seconds),
    'Asked for': bytes(totals.bytes_requested),
    'Moved': bytes(totals.bytes_moved),
    'Device copies': bytes(totals.device_copy_bytes),
    'Calls deferred': `${count(totals.deferred_calls)} of ${count(totals.calls)}`,
    'Faults': count(totals.faults),
    'Peak extra, host': bytes(totals.peak_extra_host_bytes),
    'Peak extra, device': bytes(totals.peak_extra_device_bytes),
  };
  for (const [name, value] of Object.entries(figures))
    byId('totals').append(make('div', '', make('dt', '', name), make('dd', '', value)));
  byId('notes').append(...report.notes.map((note) => make('li', '', note)));
}

function mark(series, dimension, value, most) {
  const element = make('i', series);
  element.style[dimension] = percent(value, most);
  return element;
}

function showChart() {
  const sites = report.sites.slice(0, 10);
  const most = Math.max(...sites.flatMap((site) => [site.bytes_requested, site.bytes_moved]));
  const bar = (series, value) => make('div', 'bar', mark(series, 'width', value, most), bytes(value));
  for (const site of sites) {
    byId('chart').append(make('div', '', placeOf(site), make('div', 'quiet', site.call ?? '')),
                         make('div', '', bar('asked', site.bytes_requested), bar('moved', site.bytes_moved)));
  }
}

function stackUnder(stack, ...summary) {
  const frames = stack.map((location) => make('li', '', `${location.function ?? '?'} at ${where(location, String)}`));
  return make('details', '', make('summary', '', ...summary), make('ol', 'stack', ...frames));
}

function siteCell(site) {
  const cell = make('div', '', stackUnder(site.stack, placeOf(site), make('span', 'name quiet', doing(site))));
  const touch = site.first_touch;
  if (touch) cell.append(stackUnder(touch.stack, make('span', 'quiet', `first ${touch.access} at `), make('span', 'where touch', where(touch))));
  return cell;
}

// A needed transfer goes only if the host's use of the data does.
function savingCell(site) {
  if (site.estimated_seconds_saved_by_change) return time(site.estimated_seconds_saved_by_change);
  return site.verdict === 'needed' && site.bytes_requested ? `up to ${time(site.estimated_plain_seconds)}` : '–';
}

function verdictCell(site) {
  const badge = make('span', 'verdict', site.verdict);
  badge.dataset.kind = site.estimated_seconds_saved_by_change > 0 ? 'waste' : site.verdict;
  return make('div', '', badge, ' ', make('span', 'quiet', site.explanation), make('p', 'advice', site.advice));
}

function showSites() {
  const figure = (title, key, format) => ({title, kind: 'number', key, cell: (site) => format(key(site))});
  const columns = [
    {title: 'Site', key: (site) => where(site), cell: siteCell},
    figure('Time', (site) => site.transfer_seconds, time),
    figure('Without gpuvm*', (site) => site.estimated_plain_seconds, time),
    {title: 'A change saves*', kind: 'number', key: (site) => site.estimated_seconds_saved_by_change, cell: savingCell},
    figure('Calls', (site) => site.calls + site.maps, count),
    figure('Asked for', (site) => site.bytes_requested + site.bytes_mapped, bytes),
    figure('Moved', (site) => site.bytes_moved, bytes),
    figure('Faults', (site) => site.faults, count),
    {title: 'Verdict', key: (site) => site.verdict, cell: verdictCell},
  ];
  const table = byId('sites');
  const rows = report.sites.map(
      (site) => ({site, row: make('tr', '', ...columns.map((column) => make('td', column.kind, column.cell(site))))}));
  const collator = new Intl.Collator('en', {numeric: true});

  function sortBy(column) {
    const order = column.heading.getAttribute('aria-sort');
    const descending = order ? order === 'ascending' : column.kind === 'number';
    const compare = column.kind === 'number' ? (one, other) => one - other : collator.compare;
    for (const other of columns) other.heading.removeAttribute('aria-sort');
    column.heading.setAttribute('aria-sort', descending ? 'descending' : 'ascending');
    rows.sort((one, other) => (descending ? -1 : 1) * compare(column.key(one.site), column.key(other.site)));
    table.tBodies[0].append(...rows.map((entry) => entry.row));
  }

  for (const column of columns) {
    column.heading = make('th', column.kind, make('button', '', column.title));
    column.heading.addEventListener('click', () => sortBy(column));
    table.tHead.rows[0].append(column.heading);
  }
  sortBy(columns[2]);
}

function showTimeline() {
  const {slice_seconds: slice, bytes_requested: asked, bytes_moved: moved, faults} = report.timeline;

  function plot(className, series, caption) {
    const most = Math.max(...Object.values(series).flat());
    const columns = asked.map((_, at) => {
      const shown = Object.entries(series).filter(([, values]) => values[at]);
      const column = make('div', '', ...shown.map(([name, values]) => mark(name, 'height', values[at], most)));
      column.title = `${time(at * slice)}: ${bytes(asked[at])} asked for, ${bytes(moved[at])} moved, ` +
          `${count(faults[at])} faults`;
      return column;
    });
    byId('timeline').append(make('div', 'axis', `up to ${caption(most)} in ${time(slice)}`),
                            make('div', className, ...columns));
  }

  plot('plot', {asked, moved}, bytes);
  if (report.totals.faults) plot('plot low', {faults}, (most) => `${count(most)} fault${most === 1 ? '' : 's'}`);
  const ticks = [0, 0.25, 0.5, 0.75, 1].map((part) => make('span', '', time(part * slice * asked.length)));
  byId('timeline').append(make('div', 'axis', ...ticks));
}

showSummary();
byId('details').hidden = report.sites.length === 0;
showChart();
showSites();
showTimeline();
