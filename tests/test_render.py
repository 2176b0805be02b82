"""The renderer with a real Blender: users' asset files, parts, resumption and the worker's life."""

import dataclasses
import os
import re
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from ocvqa.cli import main
from ocvqa.core.errors import InputError, OcvqaError
from ocvqa.core.files import DATA
from ocvqa.data.render import shards
from ocvqa.data.render.config import PlacedObject, RenderConfig, RenderSpec, render_spec
from ocvqa.data.render.renderer import APT_LINE, WORKER_INSTALL, Renderer
from ocvqa.data.render.shards import render_shard
from ocvqa.data.worlds.appearance import Look
from ocvqa.data.worlds.image_sets import ImageSet
from ocvqa.data.worlds.world import builtin_worlds, load_world

FAST = RenderConfig(size=64, samples=2, bounces=1, denoise=True)

# A box with a lid, off centre and far too large. Both are printed with red.png. And a white sky over a green lawn.
MAKE_MODELS = """
import bpy, os
bpy.ops.wm.read_factory_settings(use_empty=True)
sky = bpy.data.images.new("lawn", 32, 16, float_buffer=True)
sky.pixels = [0.05, 0.5, 0.05, 1] * 256 + [1, 1, 1, 1] * 256
sky.file_format = "OPEN_EXR"
sky.save(filepath=os.path.abspath("lawn.exr"))
material = bpy.data.materials.new("print")
material.use_nodes = True
nodes = material.node_tree.nodes
picture = nodes.new("ShaderNodeTexImage")
picture.image = bpy.data.images.load(os.path.abspath("red.png"))
material.node_tree.links.new(picture.outputs["Color"], nodes["Principled BSDF"].inputs["Base Color"])
for name, height, scale in [("body", 0, (10, 10, 8)), ("upper_lid", 10, (10, 10, 2))]:
    bpy.ops.mesh.primitive_cube_add(location=(50, 0, height), scale=scale)
    bpy.context.object.name = name
    bpy.context.object.data.materials.append(material)
bpy.ops.export_scene.gltf(filepath="box.glb")
bpy.ops.export_scene.gltf(filepath=os.path.abspath("box.gltf"), export_format="GLTF_SEPARATE")
bpy.ops.wm.obj_export(filepath="box.obj", path_mode="STRIP")
os.makedirs("scan/meshes")
bpy.ops.wm.obj_export(filepath="scan/meshes/model.obj", path_mode="STRIP", up_axis="Z", forward_axis="Y")
# In the .blend file, the lid is a vertex group of the one object.
bpy.context.object.vertex_groups.new(name="upper_lid").add(range(8), 1, "ADD")
bpy.ops.object.select_all(action="SELECT")
bpy.ops.object.join()
bpy.context.object.name = "box"
picture.image.filepath = "//red.png"
bpy.ops.wm.save_as_mainfile(filepath=os.path.abspath("box.blend"), relative_remap=False)
bpy.ops.wm.read_factory_settings(use_empty=True)
bpy.ops.import_scene.gltf(filepath="box.glb")
pieces = list(bpy.data.objects)
bpy.ops.object.armature_add(radius=30)
for piece in pieces:
    piece.parent = piece.modifiers.new("skin", "ARMATURE").object = bpy.context.object
    piece.vertex_groups.new(name="Bone").add(range(len(piece.data.vertices)), 1, "REPLACE")
bpy.ops.export_scene.gltf(filepath="rigged.glb", export_format="GLB")
os._exit(0)
"""

ASSET_WORLD = """
part_attributes = ["finish"]

[attributes.finish]
original = {}
blue = { texture = "blue.png", bump_map = "red.png", roughness_map = "red.png" }

[attributes.shape]
glb = { mesh = "box.glb" }
obj = { mesh = "box.obj" }
blend = { mesh = "box.blend" }
gltf = { mesh = "box.gltf" }
rigged = { mesh = "rigged.glb" }
scanned = { mesh = "scan/meshes/model.obj" }
doubled = { mesh = "doubled.obj" }

[parts]
lid = {}

[backgrounds]
lawn = { hdri = "lawn.exr" }
"""


@pytest.fixture(scope="module")
def made_assets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("assets")
    Image.new("RGB", (8, 8), (220, 10, 10)).save(folder / "red.png")
    Image.new("RGB", (8, 8), (10, 10, 220)).save(folder / "blue.png")
    subprocess.run([sys.executable, "-c", MAKE_MODELS], cwd=folder, check=True, capture_output=True)
    (folder / "scan/materials/textures").mkdir(parents=True)
    shutil.copy(folder / "red.png", folder / "scan/materials/textures")
    lines = (folder / "box.obj").read_text().splitlines()
    points = [line for line in lines if line.startswith("v ")]
    backs = [re.sub(r"(\d+)/(\d+)/\d+", lambda m: f"{int(m[1]) + len(points)}/{m[2]}", line) for line in lines]
    backs = ["f " + " ".join(line.split()[:0:-1]) if line.startswith("f ") else "" for line in backs]
    faces = [f"{back}\n{line}" for back, line in zip(backs, lines, strict=True) if line not in points]
    (folder / "doubled.obj").write_text("\n".join([*points, *points, *faces]))
    (folder / "boxes.toml").write_text(ASSET_WORLD)
    return folder


@pytest.fixture
def assets(made_assets, tmp_path):
    return shutil.copytree(made_assets, tmp_path / "my assets")


def shard(out, world, count, start=0, config=FAST, **options):
    render_shard(out, world, config, world.vocabulary.combinations(), "train", start, count, 0, **options)
    return ImageSet([out])


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def alone(world, look, parts=None):
    placed = PlacedObject(look=look, position=(0, 0, 1), rotation=30, pose=(0, 0, 0), parts=parts or {})
    background = next(iter(world.backgrounds.values()))
    return RenderSpec(
        objects=(placed,), camera_position=(0, -6, 5), lens=50, lighting=world.lighting, background=background
    )


def strongest_channel(frame, where):
    assert where.sum() > 20
    return "RGB"[np.asarray(frame.image)[where].mean(0).argmax()]


def test_model_files_keep_or_change_their_surfaces_and_have_parts(assets):
    world = load_world(assets / "boxes.toml")
    blue, first = world.look({"finish": "blue"}), None
    with Renderer(world, FAST) as renderer:
        for shape in world.looks["shape"]:
            original = world.look({"finish": "original", "shape": shape})
            geometry = renderer.geometry(original.mesh)
            assert geometry.parts == ("upper_lid",)
            assert np.allclose([geometry.hull.min(0), geometry.hull.max(0)], [[-1] * 3, [1] * 3], atol=1e-4)
            assert geometry.points[geometry.labels == 1, 2].min() > 0.59  # the lid is still on top

            frame = renderer.render(alone(world, original, {"upper_lid": blue}))
            lid, first = frame.part_mask == 1, first or frame
            assert np.abs(np.asarray(frame.image, int) - first.image)[frame.mask == 1].mean() < 4, shape
            regions = [lid, (frame.mask == 1) & ~lid, frame.mask == 0]
            assert [strongest_channel(frame, region) for region in regions] == ["B", "R", "G"]

            frame = renderer.render(alone(world, world.look({"finish": "blue", "shape": shape})))
            assert strongest_channel(frame, regions[1]) == "B"


@pytest.mark.parametrize("name", ["box.glb", "box.gltf", "box.obj", "box.blend", "blue.png", "lawn.exr"])
def test_a_damaged_or_missing_asset_stops_before_the_first_image(assets, tmp_path, name):
    (assets / name).write_bytes((assets / name).read_bytes()[:40])
    with pytest.raises(InputError, match=name):
        shard(tmp_path / "out", load_world(assets / "boxes.toml"), 1)
    assert not list((tmp_path / "out").rglob("*.png"))
    (assets / name).unlink()
    with pytest.raises(InputError, match=f"no file .*{name}"):
        load_world(assets / "boxes.toml")


def test_a_texture_that_a_blend_file_has_lost_is_an_error_and_not_purple(assets):
    (assets / "red.png").unlink()
    (assets / "one.toml").write_text('[attributes.shape]\nbox = { mesh = "box.blend" }')
    with pytest.raises(InputError, match=r"box\.blend: its texture .*red\.png is missing"):
        Renderer(load_world(assets / "one.toml"), FAST)


@pytest.mark.parametrize("name", [*builtin_worlds(), DATA / "examples" / "toys.toml"], ids=lambda name: Path(name).stem)
def test_stored_scenes_agree_with_their_masks_and_render_again(tmp_path, monkeypatch, name):
    world = load_world(name)
    images = shard(tmp_path, world, 3)
    if name == "clevrtex":  # again with no Blender here, and the worker in "another" Python
        monkeypatch.setitem(sys.modules, "bpy", None)
        monkeypatch.setenv("OCVQA_BLENDER_PYTHON", os.path.join(os.path.dirname(sys.executable), ".", "python"))
    scene = images.scenes[2]
    with Renderer(world, FAST) as renderer:
        again = renderer.render(render_spec(world, scene))
    assert np.array_equal(again.image, images.image(2)) and np.array_equal(again.mask, images.mask(2))
    for number, obj in enumerate(scene["objects"], 1):
        assert obj["pixels"] == (again.mask == number).sum() >= world.layout.min_pixels_at(FAST.size)
        assert ("parts" in obj) == bool(world.vocabulary.parts)
        for index, pixels in enumerate(obj.get("part_pixels", {}).values(), 1):
            assert pixels == (again.part_mask[again.mask == number] == index).sum()
        for part_name, part in obj.get("parts", {}).items():
            assert part["pixels"] == obj["part_pixels"][part_name]
            assert part["color"] != obj["color"] and part["size"] == obj["size"] and len(obj["parts"]) <= 3


def test_an_interrupted_shard_resumes_to_the_same_bytes(tmp_path, monkeypatch):
    world = load_world("clevrtex")
    whole = shard(tmp_path / "whole", world, 4)

    def interrupted(items, unit):
        yield from items[:2]
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shards, "track", interrupted)
        shard(tmp_path / "resumed", world, 4)
    first = min((tmp_path / "resumed" / "images").iterdir())
    written = first.stat().st_mtime_ns
    shard(tmp_path / "resumed", world, 4, threads=2)
    assert first.stat().st_mtime_ns == written
    assert contents(tmp_path / "resumed") == contents(tmp_path / "whole")
    assert shard(tmp_path / "later", world, 1, start=3).scenes == whole.scenes[3:]


def test_unseen_backgrounds_are_used_only_when_asked_for(tmp_path):
    world = load_world("movic")
    seen = shard(tmp_path / "seen", world, 2)
    unseen = shard(tmp_path / "unseen", world, 2, unseen_backgrounds=True)
    assert all(scene["background"]["name"] in world.backgrounds for scene in seen.scenes)
    assert all(scene["background"]["name"] in world.unseen_backgrounds for scene in unseen.scenes)
    assert render_spec(world, unseen.scenes[0]).background in world.unseen_backgrounds.values()


def test_objects_too_small_to_see_are_an_error(tmp_path):
    world = dataclasses.replace(load_world("clevrtex"), base_look=Look(scale=0.01))
    with pytest.raises(InputError, match="showed under 1 pixels; raise its scale"):
        shard(tmp_path, world, 1, config=RenderConfig(size=16, samples=1, bounces=1))


def test_a_missing_library_is_explained(tmp_path, monkeypatch):
    (tmp_path / "bpy.py").write_text("raise ImportError('libXi.so.6: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(OcvqaError, match=f"libXi.*{APT_LINE}"):
        Renderer(load_world("clevrtex"), FAST)


@pytest.mark.parametrize(
    "command",
    [
        ["run", "smoke"],
        ["export", "smoke", "--world", "movic", "--out", "out"],
        ["images", "smoke", "--world", "movic", "--out", "out"],
    ],
    ids=lambda command: command[0],
)
def test_without_blender_a_command_that_renders_stops_before_any_work(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "bpy", None)
    monkeypatch.delenv("OCVQA_BLENDER_PYTHON", raising=False)
    assert main([*command, "--home", "home"]) == 2
    assert re.search(r"3\.11.*pip install 'ocvqa\[render\]'.*NumPy.*OCVQA_BLENDER_PYTHON", capsys.readouterr().err)
    assert not list(tmp_path.glob("home/artifacts/*/*")) and not (tmp_path / "out").exists()


def test_another_python_must_exist_and_have_blender(tmp_path, monkeypatch):
    venv.create(tmp_path)
    for python, cause in [("missing", "is no program"), ("bin/python", "has no Blender.*pip install 'bpy")]:
        monkeypatch.setenv("OCVQA_BLENDER_PYTHON", str(tmp_path / python))
        with pytest.raises(InputError, match=cause):
            Renderer(load_world("clevrtex"), FAST)


def test_the_worker_imports_only_what_its_install_line_brings():
    script = """
import sys
before = set(sys.modules)
import ocvqa.data.render.renderer, ocvqa.data.render.assets.household, ocvqa.data.render.assets.vehicles
print(*{name.partition(".")[0] for name in set(sys.modules) - before})
"""
    imported = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    libraries = {name for name in imported - sys.stdlib_module_names if not name.startswith(("_", "cython"))}
    with_pydantic = {"pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}
    optional = {"defusedxml", "cffi"}  # Pillow takes them if they are there
    assert libraries <= {"ocvqa", "PIL", *re.findall(r"\w+", WORKER_INSTALL), *with_pydantic, *optional}


def test_the_worker_ends_with_its_parent_even_during_a_long_render(tmp_path):
    script = """
import threading
from ocvqa.data.render.shards import RenderConfig, Renderer, propose_scenes, rng_for, render_spec
from ocvqa.data.worlds.world import load_world
world = load_world("clevrtex")
renderer = Renderer(world, RenderConfig(samples=100_000))
scene = next(propose_scenes(world, world.vocabulary.combinations(), renderer.geometry, rng_for(0, "test")))
threading.Timer(1, print, ["rendering"], {"flush": True}).start()
renderer.render(render_spec(world, scene))
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, env=environment) as parent:
        assert parent.stdout.readline() == b"rendering\n"
        (worker,) = psutil.Process(parent.pid).children()
        parent.kill()
    for _ in range(300):
        if psutil.wait_procs([worker], timeout=0.1)[0] or has_ended(worker):
            return
    worker.kill()
    pytest.fail("the worker outlived its parent")


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
