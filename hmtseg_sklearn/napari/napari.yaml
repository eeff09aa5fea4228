name: hmtseg-sklearn
display_name: hmtseg-sklearn
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: hmtseg-sklearn.paint
      title: Paint and segment
      python_name: hmtseg_sklearn.napari:PaintWidget
    - id: hmtseg-sklearn.sample
      title: Open the texture mosaics
      python_name: hmtseg_sklearn.napari:sample_layers
  widgets:
    - command: hmtseg-sklearn.paint
      display_name: Paint
  sample_data:
    - command: hmtseg-sklearn.sample
      key: mosaics
      display_name: Texture mosaics
