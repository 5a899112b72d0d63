// Dist builds Headway's archives and its image from the checkout that it is run in.
//
// What it writes depends only on the commit and on the version of Go: it takes its times from the commit,
// and its CA certificates from a Go module.
package main

import (
	"crypto/sha256"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	imageFile     = "headway-image.tar"
	checksumsFile = "checksums.txt"
)

func main() {
	log.SetFlags(0)
	out := flag.String("out", "dist", "`directory` for the files")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64,darwin/amd64,darwin/arm64", "systems and architectures, split by commas")
	flag.Parse()
	if err := run(*out, strings.Split(*platforms, ",")); err != nil {
		log.Fatal(err)
	}
}

func run(out string, platforms []string) (err error) {
	work, err := os.MkdirTemp("", "headway-dist-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(work)) }()

	var binaries, forImage []binary
	for _, platform := range platforms {
		log.Printf("Building for %s. The first build for a platform takes several minutes.", platform)
		b, err := compile(platform, work)
		if err != nil {
			return err
		}
		binaries = append(binaries, b)
		if b.system == "linux" {
			forImage = append(forImage, b)
		}
	}
	if err := removeEarlier(out); err != nil {
		return err
	}
	var sums []string
	create := func(name string, write func(io.Writer) error) error {
		sum, err := createFile(filepath.Join(out, name), write)
		sums = append(sums, fmt.Sprintf("%x  %s\n", sum, name))
		return err
	}
	for _, b := range binaries {
		if err := create(fmt.Sprintf("headway-%s-%s.tar.gz", b.system, b.architecture), b.writeArchive); err != nil {
			return err
		}
	}
	if len(forImage) > 0 {
		if err := create(imageFile, func(w io.Writer) error { return writeImage(w, forImage, work) }); err != nil {
			return err
		}
	}
	log.Printf("Wrote version %s to %s.", binaries[0].version, out)
	return os.WriteFile(filepath.Join(out, checksumsFile), []byte(strings.Join(sums, "")), 0o644)
}

// removeEarlier leaves no file of another version beside the new ones, and touches nothing else.
func removeEarlier(out string) error {
	if err := os.MkdirAll(out, 0o755); err != nil {
		return err
	}
	entries, err := os.ReadDir(out)
	for _, entry := range entries {
		name := entry.Name()
		if slices.Contains([]string{imageFile, checksumsFile}, name) || strings.HasPrefix(name, "headway-") && strings.HasSuffix(name, ".tar.gz") {
			err = errors.Join(err, os.Remove(filepath.Join(out, name)))
		}
	}
	return err
}

// createFile returns the SHA-256 of what was written.
func createFile(path string, write func(io.Writer) error) ([]byte, error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	hash := sha256.New()
	err = errors.Join(write(io.MultiWriter(file, hash)), file.Close())
	return hash.Sum(nil), err
}
