package image

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"io/fs"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// epoch is every time stamp in an image, so that the clock cannot change its digest.
var epoch = time.Unix(0, 0).UTC()

// File is one file in an archive.
type File struct {
	Name    string
	Mode    fs.FileMode
	Content []byte
}

// WriteTar writes an archive of files that root owns, and that all have the same time.
func WriteTar(out io.Writer, modified time.Time, files []File) error {
	archive := tar.NewWriter(out)
	for _, file := range files {
		header := &tar.Header{Typeflag: tar.TypeReg, Name: file.Name, Mode: int64(file.Mode), Size: int64(len(file.Content)), ModTime: modified}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := archive.Write(file.Content); err != nil {
			return err
		}
	}
	return archive.Close()
}

func (s Spec) layer(ctx context.Context, platform v1.Platform) (v1.Layer, error) {
	var files []File
	for _, program := range s.Programs {
		binary, err := Compiler{Source: s.Source, Progress: s.Progress}.Compile(ctx, program.Package, platform)
		if err != nil {
			return nil, err
		}
		files = append(files, File{program.Name, 0o755, binary})
	}
	var archive bytes.Buffer
	if err := WriteTar(&archive, epoch, files); err != nil {
		return nil, err
	}
	open := func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }
	return tarball.LayerFromOpener(open, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
}
