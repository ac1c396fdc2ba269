package main

import (
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOnlyFuzzTestsAreFound(t *testing.T) {
	file := &fstest.MapFile{Data: []byte("package p\nfunc FuzzA(f *testing.F) {}\nfunc TestB(t *testing.T) {}\nfunc (x) FuzzC() {}\n// func FuzzD(f *testing.F)\n")}
	targets, err := find(fstest.MapFS{"a/b/x_test.go": file, "a/x.go": file, "a/testdata/x_test.go": file, ".cache/x_test.go": file, "x_test.go": file})
	require.NoError(t, err)
	assert.Equal(t, []target{{"a/b", "FuzzA"}, {".", "FuzzA"}}, targets)
}
