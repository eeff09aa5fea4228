"""Small ND2 and LIF files, laid out by hand, since no open library writes either format."""

import struct
from pathlib import Path

import numpy as np


def _variant(name, value):
    if isinstance(value, dict):
        inner = "".join(_variant(key, x) for key, x in value.items())
        return f'<{name} runtype="CLxListVariant">{inner}</{name}>'
    kind = {bool: "bool", int: "lx_int32", float: "double", str: "CLxStringW"}[type(value)]
    return f'<{name} runtype="{kind}" value="{value}"/>'


def nd2(path, array, loops, names, micrometres=None, n_recorded=None):
    """``array`` has an axis for each of ``loops``, which are of T, P and Z, and then Y, X and C."""
    *counts, height, width, n_components = array.shape
    frames = array.reshape(-1, height, width, n_components)[:n_recorded]
    experiment = {}
    for axis, n in list(zip(loops, counts, strict=True))[::-1]:
        kind, parameters = {
            "T": (1, {"uiCount": n, "dStart": 0.0, "dPeriod": 2500.0, "dDuration": 0.0}),
            "P": (2, {"Points": {f"p{i}": {"dPosX": 100.0 * i} for i in range(n)}}),
            "Z": (4, {"uiCount": n, "dZStep": 1.5}),
        }[axis]
        inner = {"ppNextLevelEx": {"inner": experiment}} if experiment else {}
        experiment = {"eType": kind, "uLoopPars": parameters, **inner}
    n_bits, n_each = 8 * array.itemsize, n_components // len(names)
    plane = {"uiCompCount": n_each, "pFluorescentProbe": {"m_sName": "dye"}}
    planes = {f"a{i}": {"sDescription": name, **plane} for i, name in enumerate(names)}
    metadata = {
        "ImageAttributes!": {
            "uiWidth": width,
            "uiWidthBytes": width * n_components * array.itemsize,
            "uiHeight": height,
            "uiComp": n_components,
            "uiBpcInMemory": n_bits,
            "uiBpcSignificant": n_bits,
            "uiSequenceCount": len(frames),
        },
        "ImageMetadataSeq|0!": {
            "bCalibrated": bool(micrometres),
            "dCalibration": micrometres or 0.0,
            "sPicturePlanes": {"uiCount": len(names), "sPlaneNew": planes},
        },
    } | ({"ImageMetadata!": experiment} if experiment else {})
    chunks = {
        name: f"<variant>{_variant('no_name', x)}</variant>".encode()
        for name, x in metadata.items()
    }
    chunks |= {f"ImageDataSeq|{i}!": bytes(8) + x.tobytes() for i, x in enumerate(frames)}

    def chunk(name, data, room):
        header = struct.pack("<IIQ", 0x0ABECEDA, room, len(data))
        return header + name.encode().ljust(room, b"\0") + data

    content, listed = chunk("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver2.0".ljust(64, b"\0"), 32), b""
    for name, data in chunks.items():
        listed += name.encode() + struct.pack("<QQ", len(content), len(data))
        content += chunk(name, data, 4072)
    listed += b"ND2 CHUNK MAP SIGNATURE 0000001!" + struct.pack("<Q", len(content))
    Path(path).write_bytes(content + chunk("ND2 FILEMAP SIGNATURE NAME 0001!", listed, 32))


def lif(path, images):
    """From names to an array, its axes among M, T, Z, C, Y and X, and the steps along some."""
    elements, blocks = "", b""
    for number, (name, (array, axes, steps)) in enumerate(images.items()):
        array, dimensions = np.ascontiguousarray(array), ""
        sizes, strides = (dict(zip(axes, x, strict=True)) for x in (array.shape, array.strides))
        for axis in axes.replace("C", ""):
            code = {"X": 1, "Y": 2, "Z": 3, "T": 4, "M": 10}[axis]
            dimensions += (
                f'<DimensionDescription DimID="{code}" NumberOfElements="{sizes[axis]}" Origin="0" '
                f'Length="{steps.get(axis, 0) * (sizes[axis] - 1)}" BytesInc="{strides[axis]}" '
                f'Unit="{"s" if axis == "T" else "m"}" BitInc="0"/>'
            )
        channels = "".join(
            f'<ChannelDescription DataType="0" ChannelTag="0" Resolution="{8 * array.itemsize}" '
            'NameOfMeasuredQuantity="" Min="0" Max="255" Unit="" LUTName="Gray" IsLUTInverted="0" '
            f'BytesInc="{i * strides.get("C", 0)}" BitInc="0"/>'
            for i in range(sizes.get("C", 1))
        )
        block = f"MemBlock_{number}"
        elements += (
            f'<Element Name="{name}"><Data><Image><ImageDescription><Channels>{channels}</Channels>'
            f"<Dimensions>{dimensions}</Dimensions></ImageDescription></Image></Data>"
            f'<Memory Size="{array.nbytes}" MemoryBlockID="{block}"/></Element>'
        )
        blocks += struct.pack(
            "<IIBQBI", 0x70, 14 + 2 * len(block), 0x2A, array.nbytes, 0x2A, len(block)
        )
        blocks += block.encode("utf-16-le") + array.tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="session">'
        f"<Children>{elements}</Children></Element></LMSDataContainerHeader>"
    )
    header = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml))
    Path(path).write_bytes(header + xml.encode("utf-16-le") + blocks)
