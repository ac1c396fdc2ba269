package release

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"time"

	"bootlace/hack/image"
)

// packed is every time stamp in an archive, so that the clock cannot change its
// checksum. Zip knows no earlier year.
var packed = time.Date(1980, time.January, 1, 0, 0, 0, 0, time.UTC)

func packTarGz(files []image.File) ([]byte, error) {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	err := errors.Join(image.WriteTar(compressed, packed, files), compressed.Close())
	return archive.Bytes(), err
}

func packZip(files []image.File) ([]byte, error) {
	var archive bytes.Buffer
	zipped := zip.NewWriter(&archive)
	for _, file := range files {
		header := &zip.FileHeader{Name: file.Name, Method: zip.Deflate, Modified: packed}
		header.SetMode(file.Mode)
		entry, err := zipped.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := entry.Write(file.Content); err != nil {
			return nil, err
		}
	}
	err := zipped.Close()
	return archive.Bytes(), err
}
