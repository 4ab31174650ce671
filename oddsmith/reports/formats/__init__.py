"""Writers of a document as PDF, HTML, R Markdown and PowerPoint."""
