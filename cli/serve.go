package cli

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"headway/store"
	"headway/syncer"
	"headway/syncer/api"
	"headway/syncer/sidecar"
	"headway/web"
)

// serve wires the parts together, and runs them until ctx ends or one fails.
func serve(ctx context.Context, o *serveOptions, version string) (err error) {
	log := slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: o.logLevel, ReplaceAttr: redactAttr}))
	slog.SetDefault(log)
	klog.SetSlogLogger(log.With("logger", "client-go"))

	o.engine.Version, o.engine.Log = version, log
	if o.engine.REST, err = loadKubeconfig(o.kubeconfig, "no cluster to talk to: pass --kubeconfig, set KUBECONFIG, or run Headway in a pod"); err != nil {
		return err
	}
	// The ports come first: a second start by mistake then fails before it touches the data directory.
	ports, err := listen(o, log)
	if err != nil {
		return err
	}
	history, err := store.Open(ctx, o.engine.DataDir, o.databaseURL)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, history.Close()) }()
	o.engine.History, o.engine.PluginDir, o.engine.URL = history, sidecar.SocketDir(), ports.url
	if o.databaseURL != "" {
		if o.engine.Replica, err = listenAsReplica(ctx, o); err != nil {
			return err
		}
	}
	engine, err := syncer.New(o.engine)
	if err != nil {
		return err
	}
	var front web.Engine = engine
	if o.engine.Replica != nil {
		front = syncer.NewRouter(engine)
	}
	server, err := web.New(web.Config{
		Engine: front, Store: history, Version: version, BasePath: o.basePath, TrustedProxies: o.proxies, Log: log,
	})
	if err != nil {
		return err
	}
	if ports.secure == nil {
		ports.main = web.AlsoTLS(ports.main, func() bool {
			access := engine.Access()
			return access != nil && strings.EqualFold(strings.TrimSpace(access.Params["server.insecure"]), "true")
		})
	}

	log.Info("listening", "url", ports.url, "version", version, "cluster", o.engine.REST.Host, "namespace", o.engine.Namespace, "data", o.engine.DataDir)
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return web.Serve(ctx, ports.main, server, ports.secure, log) })
	if ports.metrics != nil {
		mux := http.NewServeMux()
		mux.Handle("GET /metrics", engine.Metrics())
		group.Go(func() error { return web.Serve(ctx, ports.metrics, mux, nil, log) })
	}
	group.Go(func() error { return history.Run(ctx) })
	group.Go(func() error { return server.Run(ctx) })
	group.Go(func() error { return engine.Run(ctx) })
	group.Go(func() error { return explainProbes(ctx, engine, log) })
	defer log.Info("stopped")
	return group.Wait()
}

// redactAttr keeps the credentials of a URL out of the log, whichever library quoted it.
func redactAttr(_ []string, attr slog.Attr) slog.Attr {
	switch value := attr.Value.Any().(type) {
	case string:
		attr.Value = slog.StringValue(api.RedactText(value))
	case error:
		attr.Value = slog.StringValue(api.RedactText(fmt.Sprint(value)))
	}
	return attr
}

type ports struct {
	// metrics and secure may be nil.
	main, metrics net.Listener
	secure        *tls.Config
	url           string
}

func listen(o *serveOptions, log *slog.Logger) (p ports, err error) {
	scheme := "http"
	if o.certFile != "" {
		scheme = "https"
		if p.secure, err = web.TLS(o.certFile, o.keyFile, log); err != nil {
			return p, err
		}
	}
	if p.main, err = net.Listen("tcp", o.listen); err != nil {
		return p, fmt.Errorf("--listen: %w", err)
	}
	p.url = scheme + "://" + p.main.Addr().String() + o.basePath
	if o.metricsListen != "" {
		if p.metrics, err = net.Listen("tcp", o.metricsListen); err != nil {
			return p, fmt.Errorf("--metrics-listen: %w", err)
		}
	}
	return p, nil
}

const replicaPort = "8090"

// listenAsReplica goes by --listen for the host. Where that is every interface, the others are told of the one that leads to the API server.
func listenAsReplica(ctx context.Context, o *serveOptions) (*syncer.Replica, error) {
	host, _, _ := net.SplitHostPort(o.listen) // It has been listened on.
	listener, err := net.Listen("tcp", cmp.Or(o.replicaListen, net.JoinHostPort(host, replicaPort)))
	if err != nil {
		return nil, fmt.Errorf("--replica-listen: %w", err)
	}
	address, _ := listener.Addr().(*net.TCPAddr)
	if o.replicaAddress != "" || !address.IP.IsUnspecified() {
		return &syncer.Replica{Listener: listener, Address: cmp.Or(o.replicaAddress, address.String())}, nil
	}
	server, _, err := rest.DefaultServerUrlFor(o.engine.REST)
	var route net.Conn
	if err == nil {
		route, err = new(net.Dialer).DialContext(ctx, "udp", net.JoinHostPort(server.Hostname(), "443")) // This sends nothing.
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("give --replica-address, as this machine's own cannot be found: %w", err), listener.Close())
	}
	own, _ := route.LocalAddr().(*net.UDPAddr)
	return &syncer.Replica{Listener: listener, Address: (&net.TCPAddr{IP: own.IP, Port: address.Port}).String()}, route.Close()
}

// explainProbes logs why a probe fails, each time the reason changes. The probes themselves are open to anyone, and do not say.
func explainProbes(ctx context.Context, engine *syncer.Engine, log *slog.Logger) error {
	said := "nothing"
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(2 * time.Second):
		}
		reason := ""
		if err := errors.Join(engine.Alive(), engine.Ready()); err != nil {
			reason = err.Error()
		}
		switch reason {
		case said:
		case "":
			log.Info("ready")
		default:
			log.Warn("not ready", "reason", reason)
		}
		said = reason
	}
}
