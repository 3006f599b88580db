//! A panel of bars for each row, each on a scale of its own.

use std::path::Path;

use anyhow::Result;
use plotters::{
    coord::Shift,
    prelude::*,
    style::text_anchor::{HPos, Pos, VPos},
};

use super::results::{Case, Summary};
use crate::{
    peers::Peer,
    report::{ACCENT, FONT},
    statistics::rounded,
};

const WIDTH: u32 = 860;
const LABELS: i32 = 290;
const LONGEST_BAR: f64 = 440.0;
const LINE: i32 = 22;
const OTHER_LOCK: RGBColor = RGBColor(130, 140, 150);
const UNLIKE: RGBColor = RGBColor(215, 220, 225);

/// The cases must have the same conditions and the same peers.
pub fn draw(cases: &[Case], path: &Path) -> Result<()> {
    let lines = 2 + cases.len() * (cases[0].summaries().count() + 2);
    let page = SVGBackend::new(path, (WIDTH, lines as u32 * LINE as u32)).into_drawing_area();
    page.fill(&WHITE)?;
    let (heading, body) = page.split_vertically(2 * LINE);
    let title = format!("Cycles a second and ratio to etcd's lock: {}", cases[0].conditions());
    heading.draw_text(&title, &text(21, HPos::Left), (12, LINE))?;
    for (case, area) in cases.iter().zip(body.split_evenly((cases.len(), 1))) {
        panel(case, &area)?;
    }
    Ok(page.present()?)
}

fn panel(case: &Case, area: &DrawingArea<SVGBackend, Shift>) -> Result<()> {
    area.draw_text(&case.shape.to_string(), &text(18, HPos::Left), (12, LINE / 2))?;
    let summaries: Vec<Summary> = case.summaries().collect();
    // Redis would flatten every other bar, so what is no like-for-like lock may be cut off.
    let is_alike = |summary: &Summary| !matches!(summary.peer, Peer::Floor | Peer::Redis);
    let highest = |summary: &Summary| summary.cycles_per_second.max();
    let of_all = summaries.iter().map(highest).fold(1.0, f64::max);
    let of_alike = summaries.iter().filter(|it| is_alike(it)).map(highest).reduce(f64::max);
    let scale = of_alike.map_or(of_all, |alike| of_all.min(alike * 1.25));
    let x = |rate: f64| LABELS + ((rate / scale).min(1.0) * LONGEST_BAR) as i32;

    for (line, summary) in (1..).zip(&summaries) {
        let (y, rates) = (line * LINE + LINE / 2, &summary.cycles_per_second);
        let color = match summary.peer {
            Peer::Sidelock | Peer::Unfair => ACCENT,
            _ if is_alike(summary) => OTHER_LOCK,
            _ => UNLIKE,
        };
        area.draw_text(summary.peer.label(), &text(16, HPos::Right), (LABELS - 8, y))?;
        area.draw(&Rectangle::new([(LABELS, y - 8), (x(rates.median()), y + 8)], color.filled()))?;
        area.draw(&PathElement::new([(x(rates.min()), y), (x(rates.max()), y)], BLACK))?;
        if rates.median() > scale {
            let cut = x(scale) - 24;
            area.draw(&PathElement::new(
                [(cut, y + 10), (cut + 8, y - 10)],
                WHITE.stroke_width(5),
            ))?;
        }
        let ratio = summary.ratio.map(|ratio| format!(" ({}×)", rounded(ratio)));
        let figure = format!("{:.0}{}", rates.median(), ratio.unwrap_or_default());
        area.draw_text(&figure, &text(16, HPos::Left), (x(rates.max()) + 8, y))?;
    }
    Ok(())
}

fn text(size: u32, anchor: HPos) -> TextStyle<'static> {
    TextStyle::from((FONT, size)).pos(Pos::new(anchor, VPos::Center))
}
