package sidecar

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"headway/syncer/internal/render"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/internal/source"
)

// longestError is how much of the end of a command's standard error is kept.
const longestError = 1000

// job is one call: a directory of its own with the repository in it, and the commands' environment.
type job struct {
	home, path string
	env        []string
	mostBytes  int64
}

func (j *job) repository() string { return filepath.Join(j.home, "repository") }
func (j *job) dir() string        { return filepath.Join(j.repository(), j.path) }

func (j *job) remove() {
	if j.home != "" {
		_ = os.RemoveAll(j.home) // What is left goes with the container.
	}
}

// receive returns a job to remove, even with an error.
func receive(stream *connect.ClientStream[plugin.Frame], keepModes bool) (j *job, err error) {
	j = &job{}
	if !stream.Receive() {
		return j, cmp.Or(stream.Err(), io.ErrUnexpectedEOF)
	}
	header := plugin.ReadHeader(stream.Msg())
	if j.path = filepath.Clean(header.Dir); !filepath.IsLocal(j.path) {
		return j, errors.New("the source's path leads outside the repository")
	}
	j.mostBytes, _ = strconv.ParseInt(stream.RequestHeader().Get(plugin.HeaderMostBytes), 10, 64)
	j.mostBytes = cmp.Or(j.mostBytes, render.DefaultManifestBytes)
	if j.home, err = os.MkdirTemp(os.Getenv("ARGOCD_CMP_WORKDIR"), "plugin-"); err != nil {
		return j, err
	}
	sum := sha256.New()
	packed := io.TeeReader(&chunks{stream: stream}, sum)
	if err := unpack(j.repository(), packed, keepModes); err != nil {
		return j, fmt.Errorf("unpack the repository: %w", err)
	}
	if _, err := io.Copy(io.Discard, packed); err != nil || hex.EncodeToString(sum.Sum(nil)) != header.Checksum {
		return j, errors.New("the repository did not arrive whole")
	}
	return j, j.setEnv(header.Env)
}

// setEnv turns an SSH key into files, which is all that ssh takes.
func (j *job) setEnv(given []plugin.Variable) error {
	j.env = os.Environ()
	files, checkHost := map[string]string{}, "yes"
	for _, v := range given {
		switch v.Name {
		case plugin.EnvSSHKey, plugin.EnvKnownHosts:
			files[v.Name] = filepath.Join(j.home, v.Name)
			if err := os.WriteFile(files[v.Name], []byte(v.Value+"\n"), 0o600); err != nil {
				return err
			}
			continue
		case plugin.EnvAnyHost:
			checkHost = "no"
		}
		j.env = append(j.env, v.Name+"="+v.Value)
	}
	if key := files[plugin.EnvSSHKey]; key != "" {
		j.env = append(j.env, fmt.Sprintf("GIT_SSH_COMMAND=ssh -i %s -o StrictHostKeyChecking=%s -o UserKnownHostsFile=%s", key, checkHost, files[plugin.EnvKnownHosts]))
	}
	return nil
}

// chunks reads the rest of a call as one stream.
type chunks struct {
	stream *connect.ClientStream[plugin.Frame]
	rest   []byte
}

func (c *chunks) Read(p []byte) (int, error) {
	for len(c.rest) == 0 {
		if !c.stream.Receive() {
			return 0, cmp.Or(c.stream.Err(), io.EOF)
		}
		c.rest = plugin.ReadChunk(c.stream.Msg())
	}
	n := copy(p, c.rest)
	c.rest = c.rest[n:]
	return n, nil
}

// unpack writes nothing outside dir, whatever the names and links.
func unpack(dir string, packed io.Reader, keepModes bool) error {
	plain, err := gzip.NewReader(packed)
	if err = cmp.Or(err, os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	for entries := tar.NewReader(plain); err == nil; {
		var header *tar.Header
		switch header, err = entries.Next(); {
		case err != nil:
		case header.Typeflag == tar.TypeDir:
			err = root.MkdirAll(header.Name, 0o755)
		case header.Typeflag == tar.TypeSymlink:
			err = root.Symlink(header.Linkname, header.Name)
		case keepModes:
			err = writeFile(root, header.Name, header.FileInfo().Mode().Perm(), entries)
		default:
			err = writeFile(root, header.Name, 0o644, entries)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func writeFile(root *os.Root, name string, mode fs.FileMode, content io.Reader) error {
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	return errors.Join(err, file.Close())
}

// run returns what a command prints. Its error names the command by its field, and has the end of its standard error.
func (j *job) run(ctx context.Context, field string, c command) ([]byte, error) {
	began := time.Now()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	words := c.words()
	cmd := exec.CommandContext(ctx, words[0], words[1:]...)
	out, complaints := &capped{room: j.mostBytes, full: func() {
		stop(fmt.Errorf("it printed more than the limit of %s; make it smaller, or raise --max-manifest-size", source.Size(j.mostBytes)))
	}}, &tail{}
	cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.WaitDelay = j.dir(), j.env, out, complaints, time.Second
	killAsGroup(cmd)
	err := cmd.Run()
	if cause := context.Cause(ctx); errors.Is(cause, context.DeadlineExceeded) {
		err = fmt.Errorf("it had not ended after %s; look for what it waits for, or raise --render-timeout", time.Since(began).Round(time.Second))
	} else if cause != nil {
		err = cause
	}
	if err == nil {
		return out.data.Bytes(), nil
	}
	if said := strings.TrimSpace(strings.ToValidUTF8(string(*complaints), "")); said != "" {
		return nil, fmt.Errorf("%s: %w. Its standard error: %s", field, err, said)
	}
	return nil, fmt.Errorf("%s: %w", field, err)
}

// capped calls full when more is written than it has room for.
type capped struct {
	data bytes.Buffer
	room int64
	full func()
}

func (c *capped) Write(p []byte) (int, error) {
	if c.room -= int64(len(p)); c.room < 0 {
		c.full()
		return len(p), nil
	}
	return c.data.Write(p)
}

// tail keeps the end of what is written, from the start of a word: a part of a secret could not be masked.
type tail []byte

func (t *tail) Write(p []byte) (int, error) {
	if *t = append(*t, p...); len(*t) > longestError {
		end := (*t)[len(*t)-longestError:]
		*t = append([]byte("…"), end[max(0, bytes.IndexAny(end, " \n")):]...)
	}
	return len(p), nil
}
