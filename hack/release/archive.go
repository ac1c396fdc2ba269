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

func packZip(members []image.File) ([]byte, error) {
	var archive bytes.Buffer
	files := zip.NewWriter(&archive)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.Name, Method: zip.Deflate, Modified: packed}
		header.SetMode(m.Mode)
		file, err := files.CreateHeader(header)
		if err != nil {
			return nil, err
		}
		if _, err := file.Write(m.Content); err != nil {
			return nil, err
		}
	}
	err := files.Close()
	return archive.Bytes(), err
}
