package source

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
)

// Limits bound one download. Zero values are the defaults.
type Limits struct {
	// DownloadBytes is the most that one git fetch, chart index, chart, artifact or file may send.
	DownloadBytes int64
	// UnpackedBytes is the most that it may unpack to.
	UnpackedBytes int64
	// Files is the most files and directories, or git objects, that it may hold.
	Files int64
	// Silence is how long a host may send nothing.
	Silence time.Duration
	// LayerTypes are the media types that the content of an OCI artifact may have. With none, the settings decide.
	LayerTypes []string
}

// The default limits.
const (
	DefaultDownloadBytes = 512 << 20
	DefaultUnpackedBytes = 2 << 30
	DefaultFiles         = 500_000
	DefaultSilence       = 15 * time.Second
)

func (l Limits) withDefaults() Limits {
	return Limits{
		DownloadBytes: cmp.Or(l.DownloadBytes, DefaultDownloadBytes),
		UnpackedBytes: cmp.Or(l.UnpackedBytes, DefaultUnpackedBytes),
		Files:         cmp.Or(l.Files, DefaultFiles),
		Silence:       cmp.Or(l.Silence, DefaultSilence),
		LayerTypes:    l.LayerTypes,
	}
}

// limitError is input past a limit. It is the input's fault, and never the host's.
type limitError struct{ what, flag string }

func (e *limitError) Error() string { return e.what + "; make it smaller, or raise " + e.flag }

// OverLimit reports whether err is about something too large.
func OverLimit(err error) bool { return errors.As(err, new(*limitError)) }

// Size writes a number of bytes as the limit flags take it.
func Size(bytes int64) string { return resource.NewQuantity(bytes, resource.BinarySI).String() }

func (l Limits) errDownload() error {
	return &limitError{"the download is larger than the limit of " + Size(l.DownloadBytes), "--max-download-size"}
}

func (l Limits) errUnpacked() error {
	return &limitError{"it unpacks to more than the limit of " + Size(l.UnpackedBytes), "--max-unpacked-size"}
}

func (l Limits) errFiles() error {
	return &limitError{fmt.Sprintf("it holds more than the limit of %d files", l.Files), "--max-files"}
}

// cappedReader fails with err, rather than end quietly, once it has read more than left.
type cappedReader struct {
	io.Reader
	left int64
	err  error
}

func (r *cappedReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if r.left -= int64(n); r.left < 0 {
		return 0, r.err
	}
	return n, err
}
