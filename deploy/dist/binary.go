package main

import (
	"compress/gzip"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

// binary is Headway, compiled for one platform.
type binary struct {
	path                 string
	system, architecture string
	// version is what `headway version` prints. Outside a git checkout there is no revision, and committed is 1970.
	version, revision string
	committed         time.Time
}

func compile(platform, dir string) (binary, error) {
	system, architecture, ok := strings.Cut(platform, "/")
	if !ok {
		return binary{}, fmt.Errorf("%q is not a platform such as linux/amd64", platform)
	}
	b := binary{path: filepath.Join(dir, system+"-"+architecture), system: system, architecture: architecture, committed: time.Unix(0, 0).UTC()}
	cmd := exec.Command("go", "build", "-trimpath", "-ldflags=-s", "-o", b.path, ".")
	// These replace whatever the builder has set.
	cmd.Env = append(os.Environ(), "GOOS="+system, "GOARCH="+architecture, "CGO_ENABLED=0", "GOAMD64=v1", "GOARM64=v8.0", "GOFLAGS=-buildvcs=auto", "GOWORK=off")
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return b, fmt.Errorf("build for %s: %w", platform, err)
	}
	info, err := buildinfo.ReadFile(b.path)
	if err != nil {
		return b, err
	}
	b.version = info.Main.Version
	for _, setting := range info.Settings {
		switch setting.Key {
		case "vcs.revision":
			b.revision = setting.Value
		case "vcs.time":
			b.committed, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return b, err
}

func (b binary) writeArchive(w io.Writer) error {
	program, err := os.ReadFile(b.path)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(w)
	return errors.Join(writeTar(compressed, b.committed, []entry{{name: "headway", mode: 0o755, data: program}}), compressed.Close())
}
