"""From PDFs and images, as people have them, to tables that point back at their page."""
