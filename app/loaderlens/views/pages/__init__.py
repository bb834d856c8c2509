"""One module per page. `view(scene)` gives the context of templates/pages/NAME.html."""
