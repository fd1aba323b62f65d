// A chart over fabric time, by Chart.js, with a line at the moment that the map shows.
/* global html, timeText, Chart */
/* exported TimeChart, PALETTE */
'use strict';

const PALETTE = ['#0b57b0', '#e8710a', '#12957a', '#a626c9', '#b3891b', '#4aa8e8', '#d1477a', '#5f6f80'];

class TimeChart {
    /**
     * @param {string} unit
     * @param {string} kind the element's class
     */
    constructor(unit, kind) {
        const canvas = html('canvas');
        this.element = html('div', {class: kind}, canvas);
        this.now = NaN;
        const font = {size: 11};
        this.chart = new Chart(canvas, {
            type: 'line',
            data: {datasets: []},
            plugins: [{id: 'now', afterDraw: () => this.drawNow()}],
            options: {
                animation: false,
                maintainAspectRatio: false,
                parsing: false,
                interaction: {mode: 'nearest', intersect: false},
                elements: {point: {radius: 0}, line: {borderWidth: 2}},
                plugins: {
                    legend: {position: 'right', labels: {boxWidth: 12, boxHeight: 1, padding: 5, font}},
                    tooltip: {callbacks: {title: (/** @type {any[]} */ items) => timeText(items[0].parsed.x)}}
                },
                scales: {
                    x: {
                        type: 'linear',
                        grid: {display: false},
                        ticks: {font, maxTicksLimit: 6, maxRotation: 0, includeBounds: false, callback: timeText}
                    },
                    y: {min: 0, title: {display: true, text: unit, font}, ticks: {font, maxTicksLimit: 4}},
                },
            },
        });
    }

    drawNow() {
        const {ctx, chartArea, scales} = this.chart || {};
        if (!ctx || !(this.now < scales.x.max)) return;
        ctx.fillStyle = '#1c273366';
        ctx.fillRect(scales.x.getPixelForValue(this.now) - 1, chartArea.top, 2, chartArea.height);
    }

    /**
     * @param {Series[]} series
     * @param {Frame[]} frames
     * @param {number} now
     * @param {boolean} hasLegend
     */
    show(series, frames, now, hasLegend) {
        Object.assign(this.chart.options.scales.x, {min: frames[0].from_us, max: frames[frames.length - 1].to_us});
        this.now = now;
        this.chart.options.plugins.legend.display = hasLegend;
        this.chart.data.datasets = series.map(each => ({
            label: each.label,
            data: each.points,
            borderColor: each.colour,
            borderDash: each.isDashed ? [4, 3] : []
        }));
        this.chart.update();
    }
}
