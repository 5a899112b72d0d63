package source

import (
	"fmt"
	"slices"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const (
	mostLayers     = 10
	helmConfig     = "application/vnd.cncf.helm.config.v1+json"
	helmChartLayer = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	// earlyChartLayer is what Helm pushed before 3.7, and still pulls.
	earlyChartLayer = "application/tar+gzip"
)

// layerTypes are those of the flag, else those of the settings, else Argo CD's defaults.
func (r *registry) layerTypes() []string {
	for _, types := range [][]string{r.scratch.limits.LayerTypes, r.remote.layerTypes} {
		if len(types) > 0 {
			return types
		}
	}
	return []string{ocispec.MediaTypeImageLayer, ocispec.MediaTypeImageLayerGzip, helmChartLayer}
}

// contentLayer picks the layer that holds an artifact's files. Of a chart that is the chart, whatever lies beside it.
func contentLayer(manifest ocispec.Manifest, wantChart bool, allowed []string) (layer ocispec.Descriptor, isChart bool, err error) {
	ofType := func(types ...string) []ocispec.Descriptor {
		return slices.DeleteFunc(slices.Clone(manifest.Layers), func(layer ocispec.Descriptor) bool {
			return !isArchiveType(layer.MediaType) || !slices.Contains(types, layer.MediaType)
		})
	}
	if wantChart || manifest.Config.MediaType == helmConfig {
		if charts := ofType(helmChartLayer, earlyChartLayer); len(charts) == 1 {
			return charts[0], true, nil
		}
	}
	if len(manifest.Layers) > mostLayers {
		return layer, false, fmt.Errorf("it has %d layers, and at most %d are allowed", len(manifest.Layers), mostLayers)
	}
	content := ofType(allowed...)
	if len(content) == 1 {
		return content[0], content[0].MediaType == helmChartLayer, nil
	}
	other := slices.IndexFunc(manifest.Layers, func(layer ocispec.Descriptor) bool { return isArchiveType(layer.MediaType) })
	if len(content) == 0 && other >= 0 {
		return layer, false, fmt.Errorf("its layer has the media type %s, which is not allowed; add that to --oci-layer-media-types", cut(manifest.Layers[other].MediaType))
	}
	return layer, false, fmt.Errorf("it has %d layers of content, and must have one, of type %s", len(content), strings.Join(allowed, " or "))
}

func isArchiveType(mediaType string) bool {
	return slices.ContainsFunc([]string{"tar", "tar+gzip", "tar.gzip"}, func(end string) bool { return strings.HasSuffix(mediaType, end) })
}
