// The page of a report: one run or several, under one time slider. This script comes last, and starts either kind.
/* global html, byId, wish, timeText, View, startLive */
'use strict';

/** @param {{title: string, text: string, runs: Replay[]}} report */
function startReplay(report) {
    const STEPS = 1000;
    byId('title').textContent = document.title = report.title;
    byId('text').textContent = report.text;
    byId('text').hidden = false;
    const views = report.runs.map(run => new View(run));
    byId('views').append(...views.map(view => view.element));

    const frames = report.runs.flatMap(run => run.frames);
    const end = Math.max(0, ...frames.map(frame => frame.to_us));
    const slider = html('input', {type: 'range', min: 0, max: STEPS, 'aria-label': 'Fabric time', input: () => show()});
    const show = () => {
        const now = end * slider.valueAsNumber / STEPS;
        byId('time').textContent = timeText(now);
        report.runs.forEach((run, index) => {
            const place = run.frames.findIndex(frame => frame.to_us >= now);
            views[index].show(run.frames, place >= 0 ? place : run.frames.length - 1, run.findings);
        });
    };

    let player = 0;
    const toggle = () => {
        clearInterval(player);
        player = player !== 0 ? 0 : setInterval(() => {
            slider.valueAsNumber += 5;
            show();
            if (slider.valueAsNumber === STEPS) toggle();
        }, 60);
        if (player !== 0 && slider.valueAsNumber === STEPS) slider.valueAsNumber = 0;
        play.textContent = player !== 0 ? 'Pause' : 'Play';
    };
    const play = html('button', {click: toggle}, 'Play');
    byId('controls').append(play, slider);

    // It opens where there is most to see: in the middle of the first finding, or of the run.
    const first = report.runs.flatMap(run => run.findings)[0];
    const opening = first ? (first.from_us + (first.until_us === null ? end : first.until_us)) / 2 : end / 2;
    slider.valueAsNumber = end > 0 ? Math.round(STEPS * Number(wish('us') || opening) / end) : 0;
    show();
}

const given = JSON.parse(String(byId('data').textContent));
if (given.runs) startReplay(given);
else startLive();
