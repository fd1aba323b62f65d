// The page of a running lab: frames as they come, a port's counters, and faults.
/* global html, byId, table, wish, notify, timeText, View */
/* exported startLive */
'use strict';

/**
 * @param {string} action
 * @param {string[]} words
 */
async function changeFaults(action, words) {
    const reply = await fetch('api/faults',
        {method: 'POST', headers: {Authorization: `Bearer ${wish('token')}`}, body: JSON.stringify({action, words})});
    notify(reply.ok ? '' : await reply.text());
}

class FaultPanel {
    /** @param {View} view */
    constructor(view) {
        this.view = view;
        this.list = html('div');
        this.offers = html('div', {class: 'row'}, html('p', {class: 'empty'}, 'Click a link or a node to break it.'));
        const words = html('input', {placeholder: 'drop link=a,b every=100', 'aria-label': 'A fault'});
        const submit = (/** @type {Event} */ event) => {
            event.preventDefault();
            changeFaults('add', words.value.trim().split(/\s+/));
        };
        this.element = html('div', {class: 'card faults'}, html('h2', {}, 'Faults'), this.list, this.offers,
            html('form', {class: 'row', submit}, words, html('button', {}, 'Add')));
        this.shown = '';
        view.onChoice = () => this.offer(view.ends[0]);
        if (view.ends.length > 0) view.onChoice();
    }

    /** @param {number} end */
    offer(end) {
        const {fabric} = this.view;
        const link = `link=${fabric.nameAt(end)}:${fabric.portAt(end)},${fabric.nameAt(end ^ 1)}`;
        const slowly = `rate=${Math.max(1, Math.round(100 * fabric.links[end >> 1][4]))}Mbps`;
        const offers = [
            ['Cut the link', 'link-down', link], ['Lose 1%', 'drop', link, 'probability=1%'],
            ['Slow it to a tenth', 'degrade', link, slowly]
        ];
        for (const {name, tier} of [end, end ^ 1].map(each => fabric.nodes[fabric.nodeAt(each)])) {
            if (tier === 0)
                offers.push(
                    [`Stall ${name}`, 'stall', `host=${name}`], [`Slow ${name}`, 'slow', `host=${name}`, slowly]);
            else offers.push([`Switch off ${name}`, 'switch-down', `switch=${name}`]);
        }
        this.offers.replaceChildren(
            ...offers.map(([label, ...words]) => html('button', {click: () => changeFaults('add', words)}, label)));
    }

    /** @param {Fault[]} faults */
    show(faults) {
        const open = faults.filter(fault => fault.state !== 'over');
        const texts = open.map(
            fault => `${fault.name}: ${fault.kind} of ${fault.target}${fault.state === 'waiting' ? ', to come' : ''}`);
        if (this.shown === texts.join()) return;  // or a button could go while it is pressed
        this.shown = texts.join();
        this.list.replaceChildren(
            ...open.map((fault, index) => html('div', {class: 'row'}, html('span', {}, texts[index]),
                            html('button', {'data-removes': fault.name, click: () => changeFaults('rm', [fault.name])},
                                'Remove'))));
    }
}

/**
 * @param {HTMLElement} into
 * @param {number} end
 */
async function showCounters(into, end) {
    const counters = Object.entries(await (await fetch(`api/port?end=${end}&token=${wish('token')}`)).json()).filter(([,
        value]) => value !== 0);
    into.replaceChildren(
        table(['counter', ''], counters.map(([name, value]) => ({cells: [name, value.toLocaleString('en')]}))));
}

async function startLive() {
    const reply = await fetch(`api/layout?token=${wish('token')}`);
    if (!reply.ok) return notify(await reply.text());
    const about = await reply.json();
    byId('title').textContent = document.title = about.title;
    const view = new View({...about, title: ''});
    const faults = new FaultPanel(view);
    const counters = html('div', {class: 'rows'});
    view.side.prepend(faults.element);
    view.portBody.append(counters);
    byId('views').append(view.element);
    if (about.is_partial) notify('This lab is many processes. The page sees the queues of this one alone.');

    const isLarge = about.layout.links.length > 4000;
    /** @type {Frame[]} */
    const frames = [];
    const source = new EventSource(`api/frames?period=${isLarge ? '2s' : '500ms'}&token=${wish('token')}`);
    source.onopen = () => about.is_partial || notify('');
    source.onerror = () => notify('The lab does not answer.');
    source.onmessage = event => {
        const news = JSON.parse(event.data);
        frames.push(news.frame);
        if (frames.length > (isLarge ? 30 : 120)) frames.shift();
        byId('time').textContent =
            timeText(news.frame.to_us) + (news.slowdown >= 1.5 ? `, ${Math.round(news.slowdown)}× slow motion` : '');
        view.show(frames, frames.length - 1, news.findings);
        faults.show(news.faults);
        if (view.ends.length > 0) showCounters(counters, view.ends[0]);
    };
}
