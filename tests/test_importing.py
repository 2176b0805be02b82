"""The example dataset, laid out in each of the field's ways, imports as the same scenes, pictures and masks."""

import json
import shutil
from itertools import groupby

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from ocvqa.core.errors import InputError
from ocvqa.core.files import DATA, write_json
from ocvqa.data.datasets.audit import combinations_in
from ocvqa.data.datasets.importing import import_shard, open_dataset_folder
from ocvqa.data.datasets.layouts import DatasetConfig
from ocvqa.data.questions.question_sets import load_questions
from ocvqa.data.worlds.image_sets import ImageSet
from ocvqa.engine.jobs import walk
from ocvqa.probing.pools import load_pools
from ocvqa.vqa.experiment import load_experiment
from ocvqa.vqa.stages.data import datasets_of

EXAMPLE = {name: ImageSet([DATA / "examples/toy-photos" / name]) for name in ("train", "id", "cood")}


def save(picture, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (picture if isinstance(picture, Image.Image) else Image.fromarray(picture)).save(path, **options)


def items(name):
    images = EXAMPLE[name]
    return [(scene, images.image(number), images.mask(number)) for number, scene in enumerate(images.scenes)]


def clevr(root, name):
    split = {"train": "trainA", "id": "valA", "cood": "valB"}[name]
    write_json(root / f"scenes/CLEVR_{split}_scenes.json", {"scenes": EXAMPLE[name].scenes})
    (root / "images/testA").mkdir(parents=True, exist_ok=True)
    for scene, picture, mask in items(name):
        save(picture.convert("RGBA"), root / "images" / split / scene["image_filename"])
        save(mask, root / "masks" / split / scene["image_filename"])


def clevrtex(root, name):
    """Masks are numbered by each object's `index`, here in reverse."""
    for number, (scene, picture, mask) in enumerate(items(name)):
        stem, count = root / name / str(number // 4) / f"scene_{number}", len(scene["objects"])
        objects = [thing | {"index": count - n} for n, thing in enumerate(scene["objects"])]
        write_json(f"{stem}.json", scene | {"objects": objects, "image_filename": "/somewhere/else.png"})
        save(picture, stem.with_suffix(".png"))
        save(np.where(mask > 0, count + 1 - mask, 0).astype(np.uint8), stem.with_name(f"{stem.name}_flat.png"))


def superclevr(root, name):
    def runs(inside):
        return ",".join(map(str, [0] * int(inside[0]) + [len(list(run)) for _, run in groupby(inside)]))

    scenes = []
    for scene, picture, mask in items(name):
        boxes = {str(n): {"obj": [[0] * 4, runs(mask.ravel() == n + 1)]} for n in range(len(scene["objects"]))}
        scenes.append(scene | {"obj_mask_box": boxes})
        save(picture, root / name / "images" / scene["image_filename"])
    write_json(root / name / "superCLEVR_scenes.json", {"scenes": scenes})


def kubric(root, name):
    """The first instance of each video is out of view in the first frame."""
    for number, (scene, picture, mask) in enumerate(items(name)):
        right, video = scene["directions"]["right"], root / name / str(number)
        x, y, z, w = Rotation.from_euler("xz", [1, np.arctan2(right[1], right[0])]).as_quat()
        instances = [
            {"shape": t["shape"], "size_label": t["size"], "color_label": t["color"], "positions": [t["3d_coords"]]}
            for t in scene["objects"]
        ]
        instances.insert(0, instances[0] | {"visibility": [0, 9]})
        metadata = {"metadata": {"resolution": picture.size}, "camera": {"quaternions": [[w, x, y, z]]}}
        write_json(video / "metadata.json", metadata | {"instances": instances})
        save(picture.convert("RGBA"), video / "rgba_00000.png")
        save(Image.fromarray(mask + (mask > 0)).convert("P"), video / "segmentation_00000.png")


def photographs(root, name):
    """Sideways pictures, a scene file for each, and coloured masks that the scenes name."""
    exif, colours = Image.Exif(), np.random.default_rng(1).integers(256, size=(9, 3), dtype=np.uint8)
    exif[ExifTags.Base.Orientation] = 6
    folder = root / {"train": "Training"}.get(name, name)
    for number, (scene, picture, mask) in enumerate(items(name)):
        write_json(folder / f"scenes/{number}.json", scene | {"mask_filename": f"segments\\{number}.png"})
        save(picture.transpose(Image.Transpose.ROTATE_90), folder / "images" / scene["image_filename"], exif=exif)
        save(colours[mask], folder / f"masks/{number}.png")


@pytest.mark.parametrize("lay_out", [clevr, clevrtex, superclevr, kubric, photographs])
def test_a_layout_gives_the_example(lay_out, tmp_path):
    for name in EXAMPLE:
        lay_out(tmp_path / "data", name)
    folder = open_dataset_folder(DatasetConfig(path=str(tmp_path / "data")), {})
    assert list(folder.entries) == list(EXAMPLE) and set(folder.vocabulary.names) == {"size", "color", "shape"}
    for name, entries in folder.entries.items():
        (shard := tmp_path / name).mkdir()
        import_shard(shard, entries)
        imported = ImageSet([shard])
        assert len(imported) == len(EXAMPLE[name])
        for number, (scene, picture, mask) in enumerate(items(name)):
            ours = imported.scenes[number]
            assert combinations_in(ours, folder.vocabulary) == combinations_in(scene, folder.vocabulary)
            assert ours["relationships"] == scene["relationships"]
            assert imported.image(number).tobytes() == picture.tobytes() and (imported.mask(number) == mask).all()


def noise_dataset(root, name, things, count, objects=2):
    """Grey noise for pictures, and one question about each."""
    rng, scenes = np.random.default_rng(list(name.encode())), []
    sides = {"left": [-1, 0, 0], "right": [1, 0, 0], "front": [0, -1, 0], "behind": [0, 1, 0]}
    for number in range(count):
        chosen = [things[n] | {"3d_coords": [x, x, 0]} for x, n in enumerate(rng.integers(len(things), size=objects))]
        scenes.append({"image_filename": f"{name}_{number}.png", "objects": chosen, "directions": sides})
        save(rng.integers(256, size=(8, 8), dtype=np.uint8), root / "images" / name / f"{name}_{number}.png")
    asked = [
        {"image_filename": s["image_filename"], "question": s["image_filename"], "answer": objects} for s in scenes
    ]
    write_json(root / f"scenes/CLEVR_{name}_scenes.json", {"scenes": scenes})
    write_json(root / f"questions/CLEVR_{name}_questions.json", {"questions": asked})


def things_of(**shapes):
    return [{"color": color, "shape": shape} for shape, colors in shapes.items() for color in colors.split()]


def audited(root, data=None, **settings):
    """The dataset at `root`, and its home, in which it has passed the audit."""
    changes = {"worlds": [], "datasets": [{"path": str(root), **settings}], "data": data or {}}
    [dataset], home = datasets_of(load_experiment("quick", changes)), root.parent / "home"
    for job in walk([dataset.audit], missing_in=home):
        job.call(home).build()
    return dataset, home


def test_cogent_holds_out_its_cubes_and_cylinders(tmp_path):
    first, second = (things_of(cube=a, cylinder=b, sphere="red blue") for a, b in [("red", "blue"), ("blue", "red")])
    for name, things in {"trainA": first, "valA": first, "valB": second}.items():
        noise_dataset(tmp_path / "cogent", name, things, 12)
    dataset, home = audited(tmp_path / "cogent")
    assert dataset.splits["cood"] == [("blue", "cube"), ("red", "cylinder")]
    audit = json.loads((dataset.audit.at(home).path / "audit.json").read_text())
    assert (
        audit["shared"] == [["blue", "sphere"], ["red", "sphere"]] and 0 < audit["scenes"][-1]["held_out_objects"] < 100
    )


def test_a_dataset_with_no_splits_gets_them_with_its_own_questions(tmp_path):
    for name in ("train", "val"):
        noise_dataset(
            tmp_path / "clevr", name, things_of(**dict.fromkeys(["cube", "sphere", "cylinder"], "red blue")), 80
        )
    dataset, home = audited(tmp_path / "clevr", {"hold_out": "red cubes, blue spheres", "test": 6})
    assert dataset.splits["cood"] == [("blue", "sphere"), ("red", "cube")] and not dataset.shared
    for name, shards in dataset.images.items():
        files = [scene["image_filename"] for scene in ImageSet(job.at(home).path for job in shards).scenes]
        assert list(load_questions(dataset.questions[name].at(home).path)["question"]) == files
        assert all(file.startswith("val" if name in ("id", "cood") else "train") for file in files)


def numbered_dataset(root, prefix, numbers, scale=1, **fields):
    """Grey pictures under the names of a public dataset, each beside its scene as in CLEVRTex."""
    rng, sides = np.random.default_rng(0), {"right": [1, 0, 0], "left": [-1, 0, 0], "front": [0, -1, 0]}
    values = {"color": ["red", "blue"], "material": ["wood", "clay", "silk"], "shape": ["cube", "ball", "cone", "ring"]}
    for number in numbers:
        stem = root / str(number // 1000) / f"{prefix}_{number:06}"
        things = [{key: str(rng.choice(each)) for key, each in values.items()} for _ in range(2)]
        for x, thing in zip((2, 6), things, strict=True):
            thing |= {"3d_coords": [x, x, 0], "pixel_coords": [x * scale, x * scale, 9]}
        write_json(f"{stem}.json", {"objects": things, "directions": sides | {"behind": [0, 1, 0]}, **fields})
        save(np.zeros((8, 8), np.uint8), stem.with_suffix(".png"))
    return str(root)


def numbers_in(*sets):
    return {int(entry.image.stem.rpartition("_")[2]) for entries in sets for entry in entries}


def probe_sides(path, **settings):
    [pool] = load_pools([path], settings)
    shards = [job.values["entries"] for job in pool.images]
    return numbers_in(*shards[:-1]), numbers_in(shards[-1])


MOST = dict.fromkeys(["train", "val", "id", "cood"], 1000)


@pytest.mark.parametrize(
    "prefix, train, val, test",
    [
        ("CLEVRTEX_full", range(60, 300), range(30, 60), range(30)),
        ("superCLEVR_new", range(19_900, 20_000), range(24_980, 25_000), range(25_000, 25_030)),
    ],
)
def test_both_instruments_keep_to_the_official_split(prefix, train, val, test, tmp_path):
    path = numbered_dataset(tmp_path, prefix, [*train, *val, *test])
    sets = open_dataset_folder(DatasetConfig(path=path), MOST).entries
    assert numbers_in(sets["train"], sets["val"]) <= set(train) and numbers_in(sets["id"], sets["cood"]) <= set(test)
    assert probe_sides(path) == (set(train), set(test))
    few = probe_sides(path, most=40)
    assert (len(few[0] & set(train)), len(few[1] & set(test))) == (30, 10)

    shuffled = open_dataset_folder(DatasetConfig(path=path, official_split=False), MOST).entries
    assert numbers_in(shuffled["id"]) & set(train) and probe_sides(path, official_split=False)[1] & set(train)


def test_the_probe_tests_on_a_datasets_own_test_part(tmp_path):
    for name, numbers in {"train": range(30), "val": range(30, 40), "test": range(40, 50)}.items():
        numbered_dataset(tmp_path / name, "photo", numbers)
    assert probe_sides(tmp_path) == (set(range(30)), set(range(40, 50)))


@pytest.mark.parametrize("variant", ["full", "pbg", "vbg", "outd"])
def test_of_clevrtex_only_vbg_has_colours(variant, tmp_path):
    path = numbered_dataset(tmp_path, f"CLEVRTEX_{variant}", range(20), ground_material="bricks")
    assert ("color" in load_pools([path], {})[0].attributes) == (variant == "vbg")


@pytest.mark.parametrize("scale, cause", [(2.5, "lie outside the picture"), (1 / 8, "top left quarter")])
def test_coordinates_of_another_picture_size_stop_the_probe_alone(scale, cause, tmp_path):
    path = numbered_dataset(tmp_path, "photo", range(60), scale)
    with pytest.raises(InputError, match=f"pixel_coords .* {cause}"):
        load_pools([path], {})
    assert open_dataset_folder(DatasetConfig(path=path), MOST).held_out


def test_movi_as_it_is_published_is_refused(tmp_path):
    write_json(tmp_path / "256x256/1.0.0/dataset_info.json", {"name": "movi_b"})
    (tmp_path / "256x256/1.0.0/movi_b-train.tfrecord-00000-of-01024").touch()
    with pytest.raises(InputError, match="does not read TensorFlow Datasets records"):
        open_dataset_folder(DatasetConfig(path=str(tmp_path)), MOST)


def test_leaving_out_an_attribute_shows_the_leak_that_it_hid(tmp_path):
    things = [
        thing | {"material": material}
        for thing in things_of(cube="red", sphere="red")
        for material in ("wood", "stone")
    ]
    sets = {"train": things[1:], "id": things[1:], "cood": [things[0], things[3] | {"color": "blue"}]}
    for name, chosen in sets.items():
        noise_dataset(tmp_path / "data", name, chosen, 8)
    with pytest.raises(InputError, match="'stone sphere' is held out"):
        audited(tmp_path / "data", leave_out=["color"], questions=False)
    dataset, _ = audited(tmp_path / "data", leave_out=["color"], questions=False, shared="stone sphere")
    assert dataset.vocabulary.names == ("material", "shape") and dataset.splits["cood"] == [("wood", "cube")]


def test_a_copied_image_fails_the_audit(tmp_path):
    root = shutil.copytree(DATA / "examples/toy-photos", tmp_path / "photos")
    shutil.copy(EXAMPLE["train"].path(2), root / "cood/images" / EXAMPLE["cood"].path(1).name)
    with pytest.raises(InputError, match=r"cood/toys_0_cood_000001\.png is train/toys_0_train_000002\.png"):
        audited(root)
