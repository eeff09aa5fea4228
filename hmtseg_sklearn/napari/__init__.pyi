from ._core.reopening import read_project as read_project
from ._core.sample import sample_layers as sample_layers
from ._viewer.launch import paint as paint
from ._viewer.widget import PaintWidget as PaintWidget
