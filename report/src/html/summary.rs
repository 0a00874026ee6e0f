//! The figures of the text report, the stall reasons and the findings.

use maud::{Markup, html};

use super::glossary::{prose, stall_term};
use super::{Subject, code, extent};
use crate::lines::{ranked_stalls, warp_cycles};
use crate::words::{awaited, percent};
use crate::{ratio, text};

pub(super) fn overview(subject: &Subject<'_>) -> Markup {
    let total = subject.profile.total();
    let shares =
        ranked_stalls(&total).into_iter().map(|(stall, cycles)| (stall, ratio(cycles, warp_cycles(&total))));
    html! {
        div.overview {
            table.figures {
                @for (label, value) in text::rows(subject.profile) {
                    tr { th scope="row" { (prose(&format!("[{label}]"))) } td { (value) } }
                }
            }
            @if subject.profile.timing.is_some() {
                table.stalls {
                    caption { (prose("What a [warp] waits for, as a share of its [cycles]")) }
                    @for (stall, share) in shares.filter(|&(_, share)| share >= text::LEAST_SHOWN) {
                        tr { (meter(share)) td { (awaited(stall)) " " small { (stall_term(stall)) } } }
                    }
                    tr { (meter(ratio(total.executed, warp_cycles(&total)))) td { (prose("nothing: it [issues]")) } }
                }
            }
        }
    }
}

fn meter(share: f64) -> Markup {
    html! { td.number.meter style={ "--share:" (extent(share)) } { (percent(share)) } }
}

pub(super) fn findings(subject: &Subject<'_>) -> Option<Markup> {
    subject.profile.timing.as_ref()?;
    let findings = crate::findings(subject.profile);
    Some(html! {
        @if findings.is_empty() { p { "None of the usual causes of lost time is at work here." } }
        ol.findings {
            @for finding in &findings {
                li {
                    h3 { (prose(&format!("[{}]", finding.kind))) }
                    @if let Some(origin) = finding.origin {
                        a.line href={ "#" (code::anchor(subject, origin)) } { (subject.quote(origin)) }
                    }
                    p { (finding.message) }
                }
            }
        }
    })
}
