//! Draws a history as SVG. A long one wraps into strips, as a score does.

use std::fmt::Write;

use crate::{
    check::{Hold, Run, Violation},
    history::{Event, Fault, Micros, Mode, SECOND},
};

const STRIP: Micros = 60 * SECOND;
const LEFT: f64 = 110.0;
const WIDTH: f64 = 1440.0;
const TOP: f64 = 76.0;
const FAULT_ROW: f64 = 28.0;
const NAME_ROW: f64 = 16.0;
/// For the time axis above a strip, and the space below it.
const STRIP_MARGIN: f64 = 40.0;
/// How many holders of one name can be told apart.
const TRACKS: usize = 4;

const SIDECARS: [&str; 3] = ["#0072b2", "#e69f00", "#009e73"];
const FOREIGN: &str = "#cc79a7";
const FAULT: &str = "#667085";
const INK: &str = "#101828";
const VIOLATION: &str = "#e00000";

struct Canvas {
    svg: String,
    strip_length: Micros,
    strip_height: f64,
}

pub fn draw(run: &Run, violations: &[Violation], title: &str) -> String {
    let names = run.names();
    let rows = 2.0 * FAULT_ROW + names.len() as f64 * NAME_ROW;
    let strip_length = STRIP.min(run.end + SECOND);
    let mut canvas = Canvas { svg: String::new(), strip_length, strip_height: rows + STRIP_MARGIN };
    let strips = run.end / strip_length + 1;
    let name_row = |index: usize| 2.0 * FAULT_ROW + index as f64 * NAME_ROW;

    canvas.legend(title);
    for start in (0..strips).map(|strip| strip * strip_length) {
        let (_, top) = canvas.place(start);
        canvas.text(8.0, top + 22.0, "etcd faults");
        canvas.text(8.0, top + FAULT_ROW + 22.0, "sidecar faults");
        for (index, name) in names.keys().enumerate() {
            canvas.text(8.0, top + name_row(index) + 11.0, name);
            canvas.rect(LEFT, top + name_row(index), WIDTH, NAME_ROW - 3.0, "#f2f4f7");
        }
        for time in (start..start + strip_length).step_by(5 * SECOND as usize) {
            let (x, second) = (canvas.place(time).0, time / SECOND);
            canvas.rect(x, top - 14.0, 1.0, rows + 14.0, "#e4e7ec");
            canvas.text(x + 3.0, top - 5.0, &format!("{}:{:02}", second / 60, second % 60));
        }
    }
    canvas.faults(run);
    for (index, holds) in names.values().enumerate() {
        canvas.holds(holds, name_row(index));
    }
    for violation in violations {
        canvas.span(violation.at, violation.at + strip_length / 500, 0.0, rows, VIOLATION);
    }

    let (width, height) = (LEFT + WIDTH + 60.0, TOP + strips as f64 * canvas.strip_height - 20.0);
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='{width}' height='{height}' \
         viewBox='0 0 {width} {height}' font-family='sans-serif' font-size='11'>\n\
         <rect width='{width}' height='{height}' fill='white'/>\n{}</svg>\n",
        canvas.svg
    )
}

impl Canvas {
    fn legend(&mut self, title: &str) {
        let _ = writeln!(self.svg, "<text x='8' y='22' font-size='16'>{}</text>", escape(title));
        let entries = [
            (SIDECARS[0], "sidecar 0"),
            (SIDECARS[1], "sidecar 1"),
            (SIDECARS[2], "sidecar 2"),
            (FOREIGN, "other etcd client"),
            (FAULT, "etcd, or all sidecars"),
            (INK, "ended without Unlock"),
            (VIOLATION, "violation"),
        ];
        let mut x = 8.0;
        for (colour, meaning) in entries {
            self.rect(
                x,
                34.0,
                if [INK, VIOLATION].contains(&colour) { 3.0 } else { 11.0 },
                11.0,
                colour,
            );
            self.text(x + 15.0, 44.0, meaning);
            x += 40.0 + 6.0 * meaning.len() as f64;
        }
        self.text(x, 44.0, "A thick bar is an exclusive hold; a thin one is shared, or a permit.");
    }

    fn faults(&mut self, run: &Run) {
        // Etcd's faults follow each other, and so do the sidecars'.
        let mut began = [0; 2];
        let mut labelled_to = [(0.0, 0.0); 2];
        for record in run.records {
            match &record.event {
                Event::FaultBegan { fault } => began[usize::from(!fault.on_etcd)] = record.at,
                Event::FaultEnded { fault: Fault { on_etcd, kind, target } } => {
                    let row = usize::from(!on_etcd);
                    let colour = target.filter(|_| !on_etcd).map_or(FAULT, |pod| SIDECARS[pod]);
                    let offset = row as f64 * FAULT_ROW;
                    self.span(began[row], record.at, offset + 16.0, 6.0, colour);
                    let (x, top) = self.place(began[row]);
                    let (last_top, last_x) = labelled_to[row];
                    let x = if last_top == top { x.max(last_x) } else { x };
                    self.text(x, top + offset + 12.0, kind);
                    labelled_to[row] = (top, x + 6.0 * kind.len() as f64 + 6.0);
                }
                _ => {}
            }
        }
    }

    fn holds(&mut self, holds: &[&Hold], row: f64) {
        let full = NAME_ROW - 3.0;
        let mut busy_until = [0; TRACKS];
        let mut marks = Vec::new();
        for hold in holds.iter().filter(|hold| hold.was_live()) {
            let (offset, height) = if hold.call.ask.mode == Mode::Exclusive {
                (row, full)
            } else {
                let track = busy_until.iter().position(|end| *end <= hold.start).unwrap_or(0);
                busy_until[track] = hold.end;
                (row + track as f64 * full / TRACKS as f64, full / TRACKS as f64 - 0.5)
            };
            let colour = hold.call.ask.sidecar.map_or(FOREIGN, |sidecar| SIDECARS[sidecar]);
            self.span(hold.start, hold.end, offset, height, colour);
            if hold.call.unlocked() != Some(hold.end) {
                marks.push((hold.end, offset, height));
            }
        }
        for (time, offset, height) in marks {
            let (x, top) = self.place(time);
            self.rect(x - 1.0, top + offset - 1.0, 2.0, height + 2.0, INK);
        }
    }

    /// A bar from one time to another, which may go on in the next strip.
    fn span(&mut self, mut from: Micros, to: Micros, offset: f64, height: f64, colour: &str) {
        while from < to {
            let stop = to.min((from / self.strip_length + 1) * self.strip_length);
            let (x, top) = self.place(from);
            let width = WIDTH * (stop - from) as f64 / self.strip_length as f64;
            self.rect(x, top + offset, width.max(1.0), height, colour);
            from = stop;
        }
    }

    /// Where a time is, and the top of its strip.
    fn place(&self, time: Micros) -> (f64, f64) {
        let x = WIDTH * (time % self.strip_length) as f64 / self.strip_length as f64;
        (LEFT + x, TOP + (time / self.strip_length) as f64 * self.strip_height)
    }

    fn rect(&mut self, x: f64, y: f64, width: f64, height: f64, colour: &str) {
        let size = format!("width='{width:.1}' height='{height:.1}'");
        let _ = writeln!(self.svg, "<rect x='{x:.1}' y='{y:.1}' {size} fill='{colour}'/>");
    }

    fn text(&mut self, x: f64, y: f64, text: &str) {
        let _ = writeln!(self.svg, "<text x='{x:.1}' y='{y:.1}'>{}</text>", escape(text));
    }
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
