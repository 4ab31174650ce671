// Generated from report.md. Compile a copy of it with `typst compile`.
{% include "parts.typ" %}
#let cross-reference(name, body) = link(label(name), body)
#let display-equation(number, formula) = block(width: 100%, grid(
  columns: (2em, 1fr, 2em), align: (left, center + horizon, right + horizon), [], fit-width(formula), "(" + number + ")",
))
#let table-caption(caption) = block(width: 94%, sticky: true, align(left, text(9.5pt, caption)))
#let captioned-image(caption, body) = block(width: 100%, above: 1.4em, below: 1.6em, breakable: false, {
  set align(center)
  body
  if caption != none { block(width: 94%, above: 0.7em, align(left, text(9.5pt, caption))) }
})
#let captioned-table(caption, body, breakable: false) = block(width: 100%, above: 1.6em, below: 1.6em, breakable: breakable, {
  set align(center)
  if caption != none { table-caption(caption) }
  block(above: 0.8em, body)
})
#set document(title: {{ to_plain_text(cover.title) | quote_typst }})
#set page(paper: "a4", margin: 2.3cm, numbering: "1"{% if document.simulated %}, header: align(right, text(9pt, grey, "Simulated data")){% endif %})
#set text(11pt, font: "Libertinus Serif", lang: "en")
#set par(justify: true, leading: 0.6em)
#show heading: set block(above: 1.5em, below: 0.9em)
#show table: set text(9pt)

#page(numbering: none)[
  #set par(justify: false)
  #v(1fr)
  #align(center)[
{% if cover.logo %}
    #image("figures/{{ cover.logo.name }}.pdf", height: 2.2cm, width: 8cm, fit: "contain")
    #v(0.6cm)
{% endif %}
    #text(22pt, strong({{ render_line(cover.title) }}))

    #text(14pt, {{ render_line(cover.subtitle) }})

    #text(13pt, {{ cover.authors | join(", ") | quote_typst }})

    #text(grey)[{% for detail in cover.details %}#{{ detail | quote_typst }}; \ {% endfor %}]
  ]
{% if cover.abstract %}
  #v(0.5cm)
  #pad(x: 1cm, par(justify: true)[#strong("Abstract. ");#{{ render_line(cover.abstract) }}])
{% endif %}
  #v(0.6cm)
  #callout({{ render_line(cover.verdict) }})
  {{ render_block(cover.key_metrics) }}
  #v(0.3cm)
  #outline(title: none, depth: 1)
  #v(1.5fr)
]

{{ body }}
