package plugin

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"connectrpc.com/connect"

	"headway/syncer/internal/source"
	"headway/syncer/model"
)

const (
	chunkSize = 256 << 10
	// matchTimeout is short, as apps that the plugin does not claim wait for it too.
	matchTimeout = 20 * time.Second
)

// Request is one call of a plugin.
type Request struct {
	Plugin, Dir string
	Env         []Variable
	Files       *source.Packed
}

// dial returns a client for one call, and what ends it.
func (r *Roster) dial(name, method string) (*connect.Client[Frame, Frame], func()) {
	transport := &http.Transport{Protocols: new(http.Protocols), DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", filepath.Join(r.options.SocketDir, name+socketSuffix))
	}}
	transport.Protocols.SetUnencryptedHTTP2(true)
	options := []connect.ClientOption{connect.WithGRPC(), connect.WithReadMaxBytes(int(r.mostBytes) + chunkSize)}
	return connect.NewClient[Frame, Frame](&http.Client{Transport: transport}, "http://plugin"+method, options...), transport.CloseIdleConnections
}

func (r *Roster) probe(ctx context.Context, name string) (Abilities, error) {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	client, hangUp := r.dial(name, MethodCheck)
	defer hangUp()
	reply, err := client.CallUnary(ctx, connect.NewRequest(&Frame{}))
	if err != nil {
		return Abilities{}, err
	}
	return readAbilities(readFrame(reply.Msg)), nil
}

func (r *Roster) call(ctx context.Context, method string, timeout time.Duration, req Request) (read, error) {
	sidecar := r.find(req.Plugin)
	if sidecar == nil {
		return nil, model.Errorf(model.NotFound, "there is no plugin %s", req.Plugin)
	}
	select {
	case sidecar.slots <- struct{}{}:
		defer func() { <-sidecar.slots }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	client, hangUp := r.dial(req.Plugin, method)
	defer hangUp()
	stream := client.CallClientStream(ctx)
	stream.RequestHeader().Set(HeaderMostBytes, strconv.FormatInt(r.mostBytes, 10))
	err := stream.Send(Header{Dir: cmp.Or(req.Dir, "."), Checksum: req.Files.Checksum, Env: req.Env}.frame(req.Files.Size()))
	for chunk := make([]byte, chunkSize); err == nil; {
		var n int
		if n, err = req.Files.Read(chunk); n > 0 {
			err = stream.Send(chunkFrame(chunk[:n]))
		}
	}
	reply, failure := stream.CloseAndReceive()
	switch refusal, _ := errors.AsType[*connect.Error](failure); {
	case failure == nil && errors.Is(err, io.EOF):
		return readFrame(reply.Msg), nil
	case connect.IsWireError(failure):
		return nil, fmt.Errorf("the plugin %s failed: %s", req.Plugin, refusal.Message())
	case ctx.Err() != nil:
		return nil, fmt.Errorf("the plugin %s gave no answer in %s", req.Plugin, timeout)
	case connect.CodeOf(failure) == connect.CodeResourceExhausted:
		return nil, fmt.Errorf("the plugin %s printed more than the limit of %s; make it smaller, or raise --max-manifest-size", req.Plugin, source.Size(r.mostBytes))
	}
	return nil, fmt.Errorf("the plugin %s broke off: %w", req.Plugin, cmp.Or(failure, err))
}

// Match asks whether a plugin claims a source.
func (r *Roster) Match(ctx context.Context, req Request) (bool, error) {
	reply, err := r.call(ctx, MethodMatch, min(matchTimeout, r.timeout), req)
	// Many a command says no by its exit code, which Argo CD's server reports as an error.
	if err != nil && strings.Contains(err.Error(), "` failed exit status") {
		return false, nil
	}
	return reply.flag(1), err
}

// Generate returns what a plugin prints. access is called only for one that asks for git's credentials.
func (r *Roster) Generate(ctx context.Context, req Request, access func(context.Context) (source.GitAccess, error)) (_ [][]byte, err error) {
	var git source.GitAccess
	if sidecar := r.find(req.Plugin); sidecar != nil && sidecar.GitCreds {
		if git, err = access(ctx); err != nil {
			return nil, err
		}
		req.Env = append(req.Env, gitEnvironment(git)...)
	}
	reply, err := r.call(ctx, MethodGenerate, r.timeout, req)
	if err != nil {
		return nil, errors.New(withoutCredentials(err.Error(), git))
	}
	return reply[1], nil
}

// Parameters returns those that a plugin announces.
func (r *Roster) Parameters(ctx context.Context, req Request) (all []model.PluginParameter, err error) {
	reply, err := r.call(ctx, MethodParameters, min(matchTimeout, r.timeout), req)
	for _, data := range reply[1] {
		all = append(all, readParameter(readMessage(data)))
	}
	return all, err
}
