package tune

import (
	"math"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"pgregory.net/rapid"

	"lightpath/internal/fabric"
	"lightpath/internal/kernel"
)

func TestChangesOnlyRaiseAndThenAreDone(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		goal := Goal{
			fabric.Rate(rapid.Int64Range(1, 1e13).Draw(t, "rate")), time.Duration(rapid.Int64Range(1, 1e10).Draw(t, "rtt")),
		}
		host := Host{
			Sysctls: map[string]Values{}, PageSize: 4096, Memory: fabric.GiB << rapid.IntRange(0, 10).Draw(t, "memory"),
		}
		for _, name := range Names {
			count := rapid.IntRange(0, 1).Draw(t, "present")
			if strings.HasSuffix(name, "mem") {
				count *= 3
			}
			values := rapid.SliceOfN(rapid.Int64Range(0, math.MaxInt32), count, count).Draw(t, name)
			host.Sysctls[name] = slices.Sorted(slices.Values(values))
		}
		for _, change := range Changes(goal, host) {
			for i, value := range change.To {
				if value < change.From[i] || value > math.MaxInt32 || !slices.IsSorted(change.To) {
					t.Fatalf("%+v", change)
				}
			}
			host.Sysctls[change.Name] = change.To
		}
		again := Changes(goal, host)
		if len(again) > 0 {
			t.Fatalf("a second run has %+v", again)
		}
		ceiling := host.Sysctls["net.ipv4.tcp_wmem"]
		if len(ceiling) > 0 && ceiling[2] < min(2*int64(goal.Product()), math.MaxInt32, int64(host.Memory)/8) {
			t.Fatalf("%v is too small for %v", ceiling, goal.Product())
		}
	})
}

func madeUpTree(changes map[string]string) fstest.MapFS {
	const device = "sys/class/net/eth0/device/"
	config := make([]byte, 256)
	config[0x34] = 0x40
	config[0x40] = 0x01
	config[0x41] = 0x60
	config[0x60] = 0x10
	config[0x69] = 0x59
	tree := fstest.MapFS{}
	for _, files := range []map[string]string{{
		device + "uevent": "DRIVER=ice\nPCI_SLOT_NAME=0000:81:00.0\n", device + "config": string(config),
		device + "current_link_width":                          "16\n",
		device + "current_link_speed":                          "16.0 GT/s PCIe\n",
		device + "max_link_width":                              "16\n",
		device + "max_link_speed":                              "16.0 GT/s PCIe\n",
		device + "numa_node":                                   "1\n",
		device + "local_cpulist":                               "8-15,24-31\n",
		device + "msi_irqs/70":                                 "",
		device + "msi_irqs/71":                                 "",
		"proc/irq/70/smp_affinity_list":                        "9,24-25\n",
		"proc/irq/71/smp_affinity_list":                        "8\n",
		"sys/devices/system/node/node0/cpulist":                "",
		"sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "performance\n",
	}, changes} {
		for name, text := range files {
			tree[strings.Replace(name, "DEVICE/", device, 1)] = &fstest.MapFile{Data: []byte(text)}
		}
	}
	return tree
}

func TestAdvice(t *testing.T) {
	goal := Goal{100 * fabric.Gbit, 20 * time.Millisecond}
	smallReads := madeUpTree(nil)["sys/class/net/eth0/device/config"].Data
	smallReads[0x69] = 0x29
	for want, test := range map[string]struct {
		files  map[string]string
		change func(*Host)
	}{
		"": {},
		"cpupower frequency-set -g performance": {
			files: map[string]string{"sys/devices/system/cpu/cpu1/cpufreq/scaling_governor": "powersave\n"},
		},
		"lspci -vv -s 0000:81:00.0": {files: map[string]string{
			"DEVICE/current_link_width": "8\n", "DEVICE/current_link_speed": "8.0 GT/s PCIe\n",
		}},
		"lspci -vv -s 0000:81:00.0 | grep MaxReadReq": {files: map[string]string{"DEVICE/config": string(smallReads)}},
		"numactl --cpunodebind=1 --membind=1 PROGRAM\nfor irq in 71; " +
			"do echo 8-15,24-31 > /proc/irq/$irq/smp_affinity_list; done": {
			files: map[string]string{"sys/devices/system/node/node1/cpulist": "", "proc/irq/71/smp_affinity_list": "0-31\n"}},
		"sysctl -w net.ipv4.tcp_congestion_control=bbr": {change: func(h *Host) {
			h.Congestion = "cubic"
		}},
		"sysctl -w net.core.default_qdisc=fq && tc qdisc replace dev eth0 root mq": {change: func(h *Host) {
			h.NICs[0].Qdiscs = []string{"mq", "fq_codel"}
		}},
		`ip link set 'a;b'\''' mtu 9000`: {change: func(h *Host) {
			h.Interface.MTU = 1500
			h.Interface.Name = "a;b'"
		}},
		"ethtool -K eth0 tso on gro on": {change: func(h *Host) {
			h.NICs[0].OffloadsOff = []string{"tso", "gro"}
		}},
		"ethtool -C eth0 adaptive-rx on": {change: func(h *Host) {
			h.NICs[0].EachPacketInterrupts = true
		}},
		"ethtool -G eth0 rx 4096": {change: func(h *Host) {
			h.Kernel = [2]int{6, 1}
		}},
		"ethtool eth0": {change: func(h *Host) {
			h.Interface.Speed = fabric.Gbit
		}},
		"lightpath measure throughput HOST -P 4": {change: func(h *Host) {
			h.Memory = fabric.GiB
		}},
	} {
		host := Host{
			Congestion: "bbr", Kernel: [2]int{6, 12}, Interface: kernel.Egress{Name: "eth0", MTU: 9000},
			NICs: []NIC{{
				Name:     "eth0",
				Hardware: ReadHardware(madeUpTree(test.files), "eth0"),
				Qdiscs:   []string{"mq", "fq"},
				Ring:     512,
				MaxRing:  4096,
			}},
		}
		if test.change != nil {
			test.change(&host)
		}
		var commands []string
		for _, advice := range Advise(goal, host) {
			commands = append(commands, advice.Command)
		}
		got := strings.Join(commands, "\n")
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestAnyConfigSpaceIsRead(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		config := rapid.SliceOfN(rapid.SampledFrom([]byte{0, 0x10, 0x34, 0x40, 0xfc, 0xff}), 0, 256)
		size := readRequestSize(config.Draw(t, "config"))
		if size != 0 && (size < 128 || size > 16384) {
			t.Fatal(size)
		}
	})
}
