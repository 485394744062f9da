"""Text to tokenize: Python's own manual and source, and a few sentences in other languages."""

import argparse
import inspect
from pydoc_data.topics import topics

PROSE = [" ".join(part.split()) for text in topics.values() for part in text.split("\n\n") if len(part) > 200]
CODE = [source[at : at + 400] for source in [inspect.getsource(argparse)] for at in range(0, 16_000, 400)]
OTHER_LANGUAGES = [
    "Die Straßenbahn fährt über die Brücke, während es draußen schon dämmert und der Regen nachlässt.",
    "L'été dernier, nous sommes allés à la mer, où les élèves ont construit un château de sable.",
    "Вечером мы долго гуляли по набережной и говорили о книгах, которые прочли за зиму.",  # noqa: RUF001
    "今日は天気が良いので、友達と一緒に公園へ散歩に行きました。",
    "我们明天早上坐火车去北京看望住在那里的老朋友。",
    "ذهب الطلاب إلى المكتبة لقراءة الكتب الجديدة بعد انتهاء الدرس.",
    "आज मौसम बहुत अच्छा है, इसलिए हम बाज़ार घूमने गए। 🙂🎉",
]
