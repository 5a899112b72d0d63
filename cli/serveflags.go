package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"headway/syncer"
	"headway/syncer/pattern"
)

// serveOptions are the flags of serve.
type serveOptions struct {
	kubeconfig                    string
	listen, metricsListen         string
	basePath                      string
	databaseURL                   string
	replicaListen, replicaAddress string
	certFile, keyFile             string
	proxyList                     []string
	proxies                       []netip.Prefix
	logLevel                      slog.Level
	engine                        syncer.Config
}

func serveCommand(version string) *cobra.Command {
	o := &serveOptions{}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the controller and the dashboard",
		Long:  "Run the controller and the dashboard.\n\nEach flag can also be a variable: --data-dir is HEADWAY_DATA_DIR.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(flagsFromEnvironment(cmd.Flags()), o.check()); err != nil {
				return err
			}
			return serve(cmd.Context(), o, version)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig of the control cluster (default $KUBECONFIG, ~/.kube/config, or the pod's own account)")
	flags.StringVar(&o.engine.Namespace, "namespace", "argocd", "namespace of the Applications, projects and settings")
	flags.StringSliceVar(&o.engine.AppNamespaces, "application-namespaces", nil, "other namespaces whose Applications are run: names, globs or /regexps/")
	dataDirFlag(flags, &o.engine.DataDir)
	databaseFlag(flags, &o.databaseURL)
	flags.BoolVar(&o.engine.Observe, "observe", false, "write nothing to any cluster")
	flags.DurationVar(&o.engine.OperationTimeout, "operation-timeout", time.Hour, "how long a sync may take; 0 is for ever")

	flags.StringVar(&o.listen, "listen", "127.0.0.1:8080", "address of the dashboard and the API")
	flags.StringVar(&o.metricsListen, "metrics-listen", "", "address at which /metrics is also served, with no sign-in")
	flags.StringVar(&o.replicaListen, "replica-listen", "", "address at which replicas call each other (default port "+replicaPort+" of the host in --listen)")
	flags.StringVar(&o.replicaAddress, "replica-address", "", "host and port at which the other replicas reach this one (default its own IP address)")
	flags.StringVar(&o.basePath, "base-path", "", "path to serve under, such as /headway")
	flags.StringVar(&o.certFile, "tls-cert", "", "PEM file of the certificate; turns HTTPS on")
	flags.StringVar(&o.keyFile, "tls-key", "", "PEM file of the certificate's key")
	flags.StringSliceVar(&o.proxyList, "trusted-proxies", nil, "addresses or CIDR ranges of the proxies whose X-Forwarded-For is believed")
	flags.TextVar(&o.logLevel, "log-level", slog.LevelInfo, "the least `level` that is logged: debug, info, warn or error")

	o.engine.SourceLimits, o.engine.RenderLimits = syncer.DefaultLimits()
	source, render := &o.engine.SourceLimits, &o.engine.RenderLimits
	flags.Var((*size)(&source.DownloadBytes), "max-download-size", "most that one fetch of a repository, chart or index may send")
	flags.Var((*size)(&source.UnpackedBytes), "max-unpacked-size", "most that one fetch may unpack to")
	flags.Int64Var(&source.Files, "max-files", source.Files, "most files or git objects that one fetch may hold")
	flags.DurationVar(&source.Silence, "repo-timeout", source.Silence, "how long a repository's host may send nothing")
	flags.StringSliceVar(&source.LayerTypes, "oci-layer-media-types", nil, "media types that the content of an OCI artifact may have (default that of argocd-cmd-params-cm, or tar, tar+gzip and a Helm chart)")
	flags.Var((*size)(&render.ManifestBytes), "max-manifest-size", "most that one source may render to")
	flags.IntVar(&render.Workers, "render-workers", render.Workers, "processes that run Helm, Kustomize and Jsonnet")
	flags.DurationVar(&render.Timeout, "render-timeout", render.Timeout, "how long one render may take")
	flags.Var((*size)(&render.MemoryBytes), "render-memory", "most memory that one render process may use")
	return cmd
}

var basePathForm = regexp.MustCompile(`^(/[\w~-][\w.~-]*)*$`)

// check also brings the base path and the lists into the form that the server takes.
func (o *serveOptions) check() error {
	if o.basePath = strings.Trim(o.basePath, "/"); o.basePath != "" {
		o.basePath = "/" + o.basePath
	}
	source, render := o.engine.SourceLimits, o.engine.RenderLimits
	switch {
	case len(validation.IsDNS1123Label(o.engine.Namespace)) > 0:
		return fmt.Errorf("--namespace: %q cannot be the name of a namespace", o.engine.Namespace)
	case o.engine.DataDir == "":
		return errors.New("--data-dir is needed, as there is no home directory to put the data in")
	case o.listen == "":
		return errors.New("--listen needs an address, such as :8080")
	case !basePathForm.MatchString(o.basePath):
		return fmt.Errorf("--base-path: %q is not a plain path such as /headway", o.basePath)
	case o.databaseURL == "" && o.replicaListen+o.replicaAddress != "":
		return errors.New("--replica-listen and --replica-address need --database-url")
	case (o.certFile == "") != (o.keyFile == ""):
		return errors.New("--tls-cert and --tls-key go together")
	case o.engine.OperationTimeout < 0:
		return errors.New("--operation-timeout cannot be negative; 0 is for ever")
	case source.Files <= 0 || source.Silence <= 0 || render.Workers <= 0 || render.Timeout <= 0:
		return errors.New("--max-files, --repo-timeout, --render-workers and --render-timeout must be above 0")
	}
	for i, text := range o.engine.AppNamespaces {
		o.engine.AppNamespaces[i] = strings.TrimSpace(text)
		if err := checkNamespaces(o.engine.AppNamespaces[i]); err != nil {
			return fmt.Errorf("--application-namespaces: %w", err)
		}
	}
	for i, text := range source.LayerTypes {
		source.LayerTypes[i] = strings.TrimSpace(text)
	}
	for _, text := range o.proxyList {
		prefix, err := parseRange(strings.TrimSpace(text))
		if err != nil {
			return fmt.Errorf("--trusted-proxies: %q is neither an IP address nor a range such as 10.0.0.0/8", text)
		}
		o.proxies = append(o.proxies, prefix)
	}
	return nil
}

// checkNamespaces refuses a glob or a /regexp/ that is not valid, which would leave apps unrun with no word.
func checkNamespaces(text string) error {
	if len(text) > 2 && strings.HasPrefix(text, "/") && strings.HasSuffix(text, "/") {
		_, err := regexp.Compile(text[1 : len(text)-1])
		return err
	}
	return pattern.Check(text)
}

func parseRange(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Prefix(address.BitLen())
	}
	return netip.ParsePrefix(text)
}

// size is a flag for a number of bytes, written as Kubernetes writes one.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string { return resource.NewQuantity(int64(*s), resource.BinarySI).String() }

func (s *size) Set(text string) error {
	quantity, err := resource.ParseQuantity(text)
	// "512m" is half a byte, and nobody means that.
	if err != nil || quantity.CmpInt64(1) < 0 || quantity.CmpInt64(1<<50) > 0 || strings.HasSuffix(text, "m") {
		return errors.New("expected a size such as 512Mi or 2Gi, up to 1Pi")
	}
	*s = size(quantity.Value())
	return nil
}
