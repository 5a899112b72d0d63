// Package sidecar runs one config management plugin beside Headway, in a container of its own. It knows nothing of
// any cluster: for each call it gets a repository's files and some variables, over a socket in a shared directory.
package sidecar

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"time"

	"connectrpc.com/connect"
	"github.com/bmatcuk/doublestar/v4"

	"headway/syncer/internal/render/plugin"
	"headway/syncer/model"
)

// SocketDir is where sidecars listen, and where Headway looks for them.
func SocketDir() string { return plugin.SocketDir() }

type server struct {
	*config
	log *slog.Logger
}

// Serve runs the plugin whose plugin.yaml is in configDir, until ctx ends.
func Serve(ctx context.Context, configDir string, log *slog.Logger) error {
	c, err := readConfig(configDir)
	if err != nil {
		return err
	}
	socket := filepath.Join(SocketDir(), c.name()+".sock")
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: socket})
	if err != nil {
		return fmt.Errorf("%w; mount a volume there that Headway's container has too", err)
	}
	// A socket that is left tells Headway that the plugin is down, rather than removed.
	listener.SetUnlinkOnClose(false)
	// Headway runs as another user than most sidecars. Only the containers that mount the volume can reach it.
	if err := os.Chmod(socket, 0o666); err != nil {
		return err
	}
	s, mux := &server{c, log}, http.NewServeMux()
	mux.Handle(plugin.MethodCheck, connect.NewUnaryHandler(plugin.MethodCheck, func(context.Context, *connect.Request[plugin.Frame]) (*connect.Response[plugin.Frame], error) {
		return connect.NewResponse(c.abilities().Frame()), nil
	}))
	for method, work := range map[string]func(context.Context, *job) (*plugin.Frame, error){
		plugin.MethodMatch: s.match, plugin.MethodGenerate: s.generate, plugin.MethodParameters: s.parameters,
	} {
		mux.Handle(method, s.handler(method, work))
	}
	front := &http.Server{Handler: mux, Protocols: new(http.Protocols), ReadHeaderTimeout: time.Minute, BaseContext: func(net.Listener) context.Context { return ctx }}
	front.Protocols.SetUnencryptedHTTP2(true)
	log.Info("listening", "plugin", c.name(), "socket", socket)
	failed := make(chan error, 1)
	go func() { failed <- front.Serve(listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	// The commands have been killed, and their directories are being removed.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	return front.Shutdown(last)
}

func (s *server) handler(method string, work func(context.Context, *job) (*plugin.Frame, error)) http.Handler {
	return connect.NewClientStreamHandler(method, func(ctx context.Context, stream *connect.ClientStream[plugin.Frame]) (*connect.Response[plugin.Frame], error) {
		// A command that hangs is ended a little before the caller gives up, so that it learns what the command said.
		if deadline, ok := ctx.Deadline(); ok {
			var cancel context.CancelFunc
			ctx, cancel = context.WithDeadline(ctx, deadline.Add(-min(2*time.Second, time.Until(deadline)/3)))
			defer cancel()
		}
		j, err := receive(stream, s.Spec.PreserveFileMode)
		defer j.remove()
		var reply *plugin.Frame
		if err == nil {
			reply, err = work(ctx, j)
		}
		if err != nil {
			// What the command printed may hold credentials, which only the caller can mask.
			s.log.Warn("a call failed; the app's status says why", "method", path.Base(method), "path", j.path)
			return nil, connect.NewError(connect.CodeUnknown, err)
		}
		return connect.NewResponse(reply), nil
	})
}

func (s *server) match(ctx context.Context, j *job) (*plugin.Frame, error) {
	if glob := s.glob(); glob != "" {
		found, err := doublestar.Glob(os.DirFS(j.dir()), path.Clean(glob), doublestar.WithNoFollow())
		return plugin.MatchReply(len(found) > 0, true), err
	}
	if !s.abilities().Discovers {
		return plugin.MatchReply(false, false), nil
	}
	printed, err := j.run(ctx, "spec.discover.find", s.finder())
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return plugin.MatchReply(false, true), nil // As grep says no.
	}
	return plugin.MatchReply(len(printed) > 0 && string(printed) != "\n", true), err
}

func (s *server) generate(ctx context.Context, j *job) (*plugin.Frame, error) {
	if len(s.Spec.Init.Command) > 0 {
		// It may leave a helper running, such as an agent for keys.
		if _, err := j.run(ctx, "spec.init", s.Spec.Init); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return nil, err
		}
	}
	printed, err := j.run(ctx, "spec.generate", s.Spec.Generate)
	return plugin.GenerateReply(printed), err
}

func (s *server) parameters(ctx context.Context, j *job) (*plugin.Frame, error) {
	var all []model.PluginParameter
	if dynamic := s.Spec.Parameters.Dynamic; len(dynamic.Command) > 0 {
		printed, err := j.run(ctx, "spec.parameters.dynamic", dynamic)
		if err != nil {
			return nil, err
		}
		if json.Unmarshal(printed, &all) != nil {
			return nil, errors.New("spec.parameters.dynamic did not print a JSON list of parameters")
		}
	}
	return plugin.ParametersReply(append(all, s.Spec.Parameters.Static...)), nil
}
