"""The Streamlit dashboard, whose pages show the results of the same queries as the commands.

Each page is a module with a `show` function, and is named in `domain.markup.Page`.

Most Streamlit elements read Markdown. Anything that may hold a user's or a model's text must go
through `st.text`, `st.code`, a table's cell, a widget's option, a chart's data or `show_template`,
which do not, so that its HTML, images and links neither render nor load.
"""

from benchledger._environment import silence_telemetry

silence_telemetry("streamlit")
