package sidecar

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"sigs.k8s.io/yaml"

	"headway/syncer/internal/kube/document"
	"headway/syncer/internal/render/plugin"
	"headway/syncer/model"
)

// config is a plugin.yaml.
type config struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Version        string
		Init, Generate command
		Discover       struct {
			FileName string
			Find     struct {
				Command, Args []string
				Glob          string
			}
		}
		Parameters struct {
			Static  []model.PluginParameter
			Dynamic command
		}
		PreserveFileMode, ProvideGitCreds bool
	}
}

// DefaultConfigDir is the directory of plugin.yaml, unless a flag names another.
func DefaultConfigDir() string {
	return cmp.Or(os.Getenv("ARGOCD_PLUGINCONFIGFILEPATH"), "/home/argocd/cmp-server/config")
}

func readConfig(dir string) (*config, error) {
	file := filepath.Join(dir, "plugin.yaml")
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	c := &config{}
	for _, d := range document.Split(document.Text(data)) {
		if c.Kind == "" && err == nil {
			err = yaml.Unmarshal(d.Text, c)
		}
	}
	if err = cmp.Or(err, c.check()); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	return c, nil
}

func (c *config) check() error {
	switch {
	case c.Kind != "ConfigManagementPlugin":
		return errors.New("its kind is not ConfigManagementPlugin")
	case c.Metadata.Name == "" || strings.Contains(c.name(), "/"):
		return errors.New("metadata.name is missing, or it or spec.version has a slash")
	case len(c.Spec.Generate.Command) == 0:
		return errors.New("spec.generate.command is missing")
	case !doublestar.ValidatePattern(c.glob()):
		return errors.New("spec.discover has a glob that is not valid")
	}
	return nil
}

// name is what an app calls the plugin.
func (c *config) name() string { return model.JoinNonEmpty("-", c.Metadata.Name, c.Spec.Version) }

// glob is the discovery rule, if that is one. In fileName, ** is no more than *, and braces are themselves.
func (c *config) glob() string {
	return cmp.Or(strings.NewReplacer("**", "*", "{", `\{`, "}", `\}`).Replace(c.Spec.Discover.FileName), c.Spec.Discover.Find.Glob)
}

func (c *config) finder() command {
	return command{c.Spec.Discover.Find.Command, c.Spec.Discover.Find.Args}
}

func (c *config) abilities() plugin.Abilities {
	return plugin.Abilities{Discovers: c.glob() != "" || len(c.finder().Command) > 0, GitCreds: c.Spec.ProvideGitCreds, Glob: c.glob()}
}

// command is a program with its arguments.
type command struct{ Command, Args []string }

func (c command) words() []string { return slices.Concat(c.Command, c.Args) }
