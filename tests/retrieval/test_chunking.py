def test_no_text_is_lost_to_the_embedders_window(citewell, documents_directory):
    words = [f"항목{number}번" for number in range(600)]
    (documents_directory / "long.md").write_text(f"# {'긴 제목 ' * 40}\n{' '.join(words)}", "utf-8")
    citewell.sync()
    snapshot = citewell.pipeline.get_snapshot()
    embedder = citewell.pipeline.registry.get_models(snapshot.manifest).embedder
    chunks = snapshot.chunks.segments[snapshot.manifest.segments["long.md"]].chunks
    assert all(embedder.fits_window(chunk.text) for chunk in chunks)
    assert set(words) <= {word for chunk in chunks for word in chunk.text.split()}
