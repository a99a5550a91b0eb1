"""Alt text for the pictures in web pages, Markdown, Word, PowerPoint and EPUB files."""
