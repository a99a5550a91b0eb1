- id: alt-text
  name: Pictures have alt text
  description: Fails if a picture in a web page, Markdown, Word, PowerPoint or EPUB file has none.
  entry: parascribe alt --check
  language: python
  additional_dependencies: ["cmarkgfm>=2025.10.22", "lxml>=6.1", "selectolax>=1.0"]
  files: '(?i)\.(html|htm|shtml|xhtml|md|markdown|mdx|qmd|rmd|docx|docm|dotx|pptx|pptm|potx|ppsx|epub)$'
  require_serial: true
