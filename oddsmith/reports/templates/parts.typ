#let grey = luma(90)
#let blue = rgb("#0072B2")
// A table with three horizontal rules, as in LaTeX's booktabs.
#let booktabs-table(header, ..rest) = {
  set par(justify: false)
  show math.equation.where(block: true): set align(left)
  table(
    stroke: none, inset: (x: 0.55em, y: 0.36em), ..rest.named(),
    table.header(table.hline(stroke: 0.08em), ..header.map(strong), table.hline(stroke: 0.04em)),
    ..rest.pos(), table.hline(stroke: 0.08em),
  )
}
#let callout(body) = block(width: 100%, inset: 0.8em, fill: luma(244), stroke: (left: 3pt + blue), body)
#let key-metrics(..pairs) = block(above: 1.4em, below: 1.4em, grid(
  columns: (1fr,) * 4, row-gutter: 1.2em, column-gutter: 0.6em, align: left,
  ..pairs.pos().map(((label, value)) => [#text(0.85em, grey, label) \ #text(1.3em, value)]),
))
#let references(..entries) = {
  set text(0.9em)
  for entry in entries.pos() { block(spacing: 0.75em, par(hanging-indent: 1.5em, justify: false, entry)) }
}
// Scale down a formula that is wider than the text.
#let fit-width(formula) = layout(available => {
  let width = measure(formula).width
  if width > available.width { scale(available.width / width * 100%, reflow: true, box(width: width, formula)) } else { formula }
})
