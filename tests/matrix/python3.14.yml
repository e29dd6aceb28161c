# The newest Python for which conda-forge has PyTorch.
channels: [conda-forge, nodefaults]
dependencies:
  - python=3.14.8
  - pytorch=2.10.0=cpu_generic*
  - numpy=2.5.5
  - pip=26.2.1
  - pip:  # all of them: pip adds no dependency
      - cffi==2.1.1
      - click==8.5.1
      - cryptography==51.0.1
      - einops==0.8.2
      - idna==3.22
      - iniconfig==2.3.1
      - markdown-it-py==4.4.0
      - mdurl==0.1.2
      - nvidia-ml-py==13.620.70
      - packaging==26.4
      - pluggy==1.7.0
      - psutil==7.2.2
      - pycparser==3.12
      - pygments==2.21.1
      - pytest==9.2.0
      - rich==15.0.0
      - safetensors==0.8.0
      - trustme==1.2.1
