// Generated from slides.md. Compile a copy of it with `typst compile`.
{% include "parts.typ" %}
#let cross-reference(name, body) = body
#let display-equation(number, formula) = align(center, fit-width(formula))
#set document(title: {{ to_plain_text(cover.title) | quote_typst }})
#set text(21pt, font: ("Liberation Sans", "Arial", "Helvetica", "Libertinus Serif"), lang: "en")
#set page(paper: "presentation-16-9", margin: (x: 1.6cm, top: 1.1cm, bottom: 1.3cm), footer: context {
  set text(12pt, grey)
  [{{ "Simulated data" if document.simulated }} #h(1fr) #counter(page).display()]
})
#set list(spacing: 0.9em)
#set enum(spacing: 0.9em)
#set par(leading: 0.5em)
// Scale down content that is taller than `fraction` of the available height, instead of clipping it.
#let fit-height(body, fraction: 1) = layout(available => {
  let factor = 1
  let height(factor) = factor * measure(block(width: available.width / factor, body)).height
  while factor > 0.2 and height(factor) > fraction * available.height { factor -= 0.04 }
  scale(factor * 100%, reflow: true, block(width: available.width / factor, body))
})
#let slide-caption(body) = text(16pt, grey, body)
#let text-row(body) = (auto, body)
#let image-row(caption, path) = (1fr, grid(
  rows: (auto, 1fr), columns: 100%, row-gutter: 0.4cm,
  slide-caption(caption), image(path, width: 100%, height: 100%, fit: "contain"),
))
#let column(..rows) = {
  let rows = rows.pos()
  if rows.all(row => row.first() == auto) {
    align(horizon, fit-height(rows.map(array.last).join()))
  } else {
    grid(
      rows: rows.map(array.first), columns: 100%, row-gutter: 0.5cm,
      ..rows.map(((height, body)) => if height == auto { fit-height(body, fraction: 0.4) } else { body }),
    )
  }
}
#let slide(title, ..columns) = page(grid(
  rows: (auto, 1fr), columns: 100%, row-gutter: 0.6cm,
  text(26pt, blue, strong(title)),
  grid(columns: (1fr,) * columns.pos().len(), rows: 100%, column-gutter: 1cm, ..columns.pos()),
))

#page(footer: none, align(horizon, fit-height[
{% if cover.logo %}
  #box(width: 9cm, image("figures/{{ cover.logo.name }}.pdf", height: 2cm))

{% endif %}
  #text(38pt, blue, strong({{ render_line(cover.title) }}))

  #text(24pt, {{ render_line(cover.subtitle) }})

  #text(24pt, {{ cover.authors | join(", ") | quote_typst }})

  #text(18pt, grey, {{ (cover.details + (["Simulated data"] if document.simulated else [])) | join(" · ") | quote_typst }})
]))

{{ body }}
