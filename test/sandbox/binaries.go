package sandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"headway/test/sandbox/child"
)

// BinEnv names the environment variable that points at a directory holding etcd, kube-apiserver and
// kube-controller-manager. When it is unset they are installed in the user's cache directory.
const BinEnv = "HEADWAY_SANDBOX_BIN"

const (
	etcd              = "etcd"
	apiServer         = "kube-apiserver"
	controllerManager = "kube-controller-manager"

	condaKubernetes = "1.34.3"
	condaEtcd       = "3.4.16"
	builtKubernetes = "1.37.2"

	// installedMark is written last, so an install that was cut short is done again.
	installedMark = "installed"
)

// binaries returns the directory that holds the control plane's programs, and installs them on first
// use. It tells progress what it is doing when that takes a while.
func binaries(ctx context.Context, progress io.Writer) (string, error) {
	if dir := os.Getenv(BinEnv); dir != "" {
		return filepath.Abs(dir)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	cache = filepath.Join(cache, "headway", "sandbox")
	unlock, err := child.Lock(cache)
	if err != nil {
		return "", err
	}
	defer unlock()

	conda, built := filepath.Join(cache, condaKubernetes), filepath.Join(cache, builtKubernetes)
	for _, dir := range []string{conda, built} {
		if _, err := os.Stat(filepath.Join(dir, installedMark)); err == nil {
			return filepath.Join(dir, "bin"), nil
		}
	}
	if _, err := exec.LookPath("micromamba"); err == nil {
		fmt.Fprintf(progress, "Installing Kubernetes %s from conda-forge into %s.\n", condaKubernetes, conda)
		bin, err := install(ctx, conda, fromConda)
		if err == nil || ctx.Err() != nil {
			return bin, err
		}
		fmt.Fprintf(progress, "That failed: %v\n", err)
	}
	fmt.Fprintf(progress, "Building Kubernetes %s from source into %s.\nThis happens once, and takes about 11 minutes on 2 cores.\n", builtKubernetes, built)
	return install(ctx, built, fromSource)
}

func install(ctx context.Context, dir string, fill func(context.Context, string) error) (string, error) {
	if err := os.RemoveAll(dir); err != nil {
		return "", err
	}
	if err := fill(ctx, dir); err != nil {
		return "", err
	}
	return filepath.Join(dir, "bin"), os.WriteFile(filepath.Join(dir, installedMark), nil, 0o600)
}

func fromConda(ctx context.Context, dir string) error {
	return run(exec.CommandContext(ctx, "micromamba", "create", "--yes", "--quiet", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge", "kubernetes-server="+condaKubernetes, "etcd="+condaEtcd))
}

func fromSource(ctx context.Context, dir string) error {
	root, err := ModuleRoot(ctx)
	if err != nil {
		return err
	}
	// Without a stamp the programs would report version 0.0.0, which charts and clients refuse.
	ldflags := "-s -w -X k8s.io/component-base/version.gitVersion=v" + builtKubernetes
	build := exec.CommandContext(ctx, "go", "build", "-ldflags", ldflags, "-o", filepath.Join(dir, "bin", "controlplane"), ".")
	build.Dir = filepath.Join(root, "test", "sandbox", "controlplane")
	if err := run(build); err != nil {
		return err
	}
	for _, name := range []string{etcd, apiServer, controllerManager} {
		if err := os.Symlink("controlplane", filepath.Join(dir, "bin", name)); err != nil {
			return err
		}
	}
	return nil
}

// ModuleRoot returns the top directory of the Headway checkout that holds the working directory.
func ModuleRoot(ctx context.Context) (string, error) {
	out, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "headway").Output()
	if err != nil {
		return "", fmt.Errorf("find Headway's source; run this from inside a checkout: %w", err)
	}
	return strings.TrimSpace(string(out)), nil
}

func run(cmd *exec.Cmd) error {
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}
