package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"lightpath/internal/lab"
	"lightpath/internal/testenv"
)

// imageVariable names the archive of `make image`.
const imageVariable = "LIGHTPATH_IMAGE"

// pod does a kubelet's job for the rendered chart, with crun on a host of the lab.
type pod struct {
	b         *testbed
	node      string
	bundle    string
	process   imageProcess
	container container
}

type imageProcess struct{ Args, Env []string }

// manifest holds the fields of a ConfigMap and of a DaemonSet that matter here.
type manifest struct {
	Data map[string]string
	Spec struct {
		Template struct {
			Spec struct {
				HostNetwork bool `yaml:"hostNetwork"`
				Containers  []container
				Volumes     []volume
			}
		}
	}
}

type container struct {
	Args []string
	Env  []struct {
		Name      string
		ValueFrom struct {
			FieldRef struct {
				FieldPath string `yaml:"fieldPath"`
			} `yaml:"fieldRef"`
		} `yaml:"valueFrom"`
	}
	StartupProbe    httpProbe `yaml:"startupProbe"`
	LivenessProbe   httpProbe `yaml:"livenessProbe"`
	ReadinessProbe  httpProbe `yaml:"readinessProbe"`
	SecurityContext struct {
		RunAsUser                int  `yaml:"runAsUser"`
		RunAsGroup               int  `yaml:"runAsGroup"`
		AllowPrivilegeEscalation bool `yaml:"allowPrivilegeEscalation"`
		ReadOnlyRootFilesystem   bool `yaml:"readOnlyRootFilesystem"`
		Capabilities             struct{ Add, Drop []string }
	} `yaml:"securityContext"`
	VolumeMounts []struct {
		Name      string
		MountPath string `yaml:"mountPath"`
		ReadOnly  bool   `yaml:"readOnly"`
	} `yaml:"volumeMounts"`
}

type httpProbe struct {
	HTTPGet struct {
		Host, Path string
		Port       int
	} `yaml:"httpGet"`
}

type volume struct {
	Name      string
	ConfigMap *struct{ Name string } `yaml:"configMap"`
	Secret    *struct {
		DefaultMode os.FileMode `yaml:"defaultMode"`
		Items       []struct{ Path string }
	}
}

// unpackImage returns the directory of a runtime bundle.
func unpackImage(t *testing.T, archive, arch string) string {
	t.Helper()
	dir := t.TempDir()
	image := filepath.Join(dir, "layout") + ":" + arch
	bundle := filepath.Join(dir, "bundle")
	runOutside(t, "skopeo", "--override-arch", arch, "copy", "oci-archive:"+archive, "oci:"+image).wantSuccess(t)
	rootless := fmt.Sprint("--rootless=", os.Getuid() != 0)
	runOutside(t, "umoci", "unpack", rootless, "--image", image, bundle).wantSuccess(t)
	return bundle
}

func readManifests(t *testing.T) (configMap, daemonSet manifest) {
	decoder := yaml.NewDecoder(strings.NewReader(readFile(t, "../packaging/helm/rendered.yaml")))
	must(t, decoder.Decode(&configMap))
	must(t, decoder.Decode(&daemonSet))
	if !errors.Is(decoder.Decode(&manifest{}), io.EOF) {
		t.Fatal("the chart has more than a ConfigMap and a DaemonSet")
	}
	return configMap, daemonSet
}

func (b *testbed) preparePod(node string) *pod {
	t := b.t
	testenv.NeedPrograms(t, "skopeo", "umoci", "crun", "curl")
	testenv.NeedVariable(t, imageVariable)
	configMap, daemonSet := readManifests(t)
	spec := daemonSet.Spec.Template.Spec
	p := &pod{b: b, node: node, container: spec.Containers[0]}
	if !spec.HostNetwork || !slices.Contains(p.container.SecurityContext.Capabilities.Drop, "ALL") {
		t.Fatal("the pod must use the host's network, and drop the runtime's default capabilities")
	}
	p.bundle = unpackImage(t, os.Getenv(imageVariable), runtime.GOARCH)
	var image struct{ Process imageProcess }
	must(t, json.Unmarshal([]byte(readFile(t, filepath.Join(p.bundle, "config.json"))), &image))
	p.process = image.Process

	for _, v := range spec.Volumes {
		dir := p.volumeDir(v.Name)
		must(t, os.MkdirAll(dir, 0o755))
		if v.Secret != nil {
			project(t, dir, map[string]string{v.Secret.Items[0].Path: readFile(t, b.Path("fabric.key"))}, v.Secret.DefaultMode)
		} else if v.ConfigMap != nil {
			project(t, dir, configMap.Data, 0o644)
		}
	}
	// A container outlives a crun that is killed.
	t.Cleanup(func() { b.try(node, p.crun("delete", "--force", b.Name)...) })
	return p
}

// project lays files out as a kubelet does, behind two symbolic links.
func project(t *testing.T, dir string, files map[string]string, mode os.FileMode) {
	must(t, os.Mkdir(filepath.Join(dir, "..1"), 0o755))
	must(t, os.Symlink("..1", filepath.Join(dir, "..data")))
	for name, text := range files {
		must(t, os.WriteFile(filepath.Join(dir, "..1", name), []byte(text), mode))
		must(t, os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)))
	}
}

func (p *pod) volumeDir(name string) string { return filepath.Join(p.bundle, "volumes", name) }

// args fills in the variables that the pod takes from its own fields.
func (p *pod) args() []string {
	fields := map[string]string{"spec.nodeName": "node-" + p.node + ".example.org"}
	args := slices.Concat(p.process.Args, p.container.Args)
	for _, variable := range p.container.Env {
		for i := range args {
			args[i] = strings.ReplaceAll(args[i], "$("+variable.Name+")", fields[variable.ValueFrom.FieldRef.FieldPath])
		}
	}
	return args
}

type object = map[string]any

func (p *pod) mounts() []object {
	mounts := []object{
		{"destination": "/proc", "type": "proc", "source": "proc"},
		{"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
		{"destination": "/sys", "type": "sysfs", "source": "sysfs", "options": []string{"ro"}},
	}
	for _, mount := range p.container.VolumeMounts {
		options := []string{"bind"}
		if mount.ReadOnly {
			options = append(options, "ro")
		}
		mounts = append(mounts, object{"destination": mount.MountPath, "source": p.volumeDir(mount.Name), "options": options})
	}
	return mounts
}

// runArgs writes the runtime's config, and returns the command that runs it.
func (p *pod) runArgs() []string {
	security := p.container.SecurityContext
	var capabilities []string
	for _, name := range security.Capabilities.Add {
		capabilities = append(capabilities, "CAP_"+name)
	}
	config, err := json.Marshal(object{
		"ociVersion": "1.0.2",
		"root":       object{"path": "rootfs", "readonly": security.ReadOnlyRootFilesystem},
		"mounts":     p.mounts(),
		"process": object{
			"args":            p.args(),
			"env":             p.process.Env,
			"cwd":             "/",
			"user":            object{"uid": security.RunAsUser, "gid": security.RunAsGroup},
			"noNewPrivileges": !security.AllowPrivilegeEscalation,
			"capabilities":    object{"bounding": capabilities, "permitted": capabilities, "effective": capabilities},
		},
		"linux": object{
			"namespaces":    []object{{"type": "mount"}, {"type": "pid"}, {"type": "ipc"}},
			"readonlyPaths": []string{"/proc/sys"},
		},
	})
	must(p.b.t, err)
	must(p.b.t, os.WriteFile(filepath.Join(p.bundle, "config.json"), config, 0o600))
	return p.crun("run", "--bundle", p.bundle, "--pid-file", filepath.Join(p.bundle, "pid"), p.b.Name)
}

// crun makes no cgroup, but wants their file system, which a lab's host lacks.
// Outside a cgroup namespace, mounting that would reset the machine's options for it.
func (p *pod) crun(args ...string) []string {
	const script = `mount -t cgroup2 -o ro none /sys/fs/cgroup && exec crun --cgroup-manager=disabled --root "$@"`
	return append([]string{"unshare", "--mount", "--cgroup", "sh", "-c", script, "sh", filepath.Join(p.bundle, "crun")},
		args...)
}

// start returns crun, which passes signals on.
func (p *pod) start() *lab.Process {
	log, err := os.Create(p.b.Path(p.node + ".log"))
	must(p.b.t, err)
	defer log.Close()
	process, err := p.b.Start(p.node, log, log, p.runArgs()...)
	must(p.b.t, err)
	return process
}

func (p *pod) exec(command string) outcome {
	return p.b.try(p.node, p.crun("exec", p.b.Name, "lightpath", command)...)
}

func (p *pod) probe(probe httpProbe) error {
	get := probe.HTTPGet
	_, err := p.b.Run(bounded(p.b.t), p.node, "curl", "-fsS", fmt.Sprintf("http://%s:%d%s", get.Host, get.Port, get.Path))
	return err
}

// procFile is a file of the container's first process.
func (p *pod) procFile(name string) string {
	return filepath.Join("/proc", readFile(p.b.t, filepath.Join(p.bundle, "pid")), name)
}
