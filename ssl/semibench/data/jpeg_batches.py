"""Indexing batches out of a store of JPEG files."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image, ImageOps
from torch import Tensor

from semibench.data.batches import send
from semibench.data.store import Column, Rows


class JpegRows:
    """Decodes in threads, which Pillow lets work side by side. A GPU job gives it all its cores."""

    def __init__(self, column: Column, side: int, device: torch.device) -> None:
        self._column, self._size, self._device = column, (side, side), device
        self._pool = ThreadPoolExecutor(None if device.type == "cuda" else torch.get_num_threads())

    def take(self, rows: Rows, whole: bool = False) -> Tensor:
        """[B, 3, side, side]: each picture's central square, or all of it squeezed into one."""

        def decode(row: int) -> NDArray[np.uint8]:
            with Image.open(io.BytesIO(self._column.row(row)), formats=["JPEG"]) as image:
                resize = Image.Image.resize if whole else ImageOps.fit
                square = resize(image, self._size, Image.Resampling.BILINEAR)
                return np.asarray(square).transpose(2, 0, 1)

        batch = np.ascontiguousarray(np.stack(list(self._pool.map(decode, rows))))
        return send(batch, self._device)
