package latency

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func describe(r Recording) string {
	text := fmt.Sprintf("%s %.3g:", r.Host, r.Interval)
	for _, trip := range r.Trips {
		text += fmt.Sprintf(" %.4g", trip*1000)
	}
	return text
}

var recordings = map[string]string{
	"icmp_seq=1 time=1 ms\ricmp_seq=2 time=2 ms\r": " 0: 1 2",
	`PING b (192.0.2.2) 56(84) bytes of data.
64 bytes from b (192.0.2.2): icmp_seq=2 ttl=64 time=0.045 ms
64 bytes from b (192.0.2.2): icmp_seq=2 ttl=64 time=0.9 ms (DUP!)
no answer yet for icmp_seq=3
From 192.0.2.1 icmp_seq=4 Destination Host Unreachable
64 bytes from b (192.0.2.2): icmp_seq=3 ttl=64 time=1200 ms
^C
--- b ping statistics ---
5 packets transmitted, 2 received, +1 duplicates, +1 errors, 60% packet loss, time 2000ms
rtt min/avg/max/mdev = 0.045/0.1/0.9/0.1 ms`: "b 0.5: NaN 0.045 1200 NaN NaN",
	"\ufeff$ ping -D b\r\nPING b (192.0.2.2) 56(84) Bytes an Daten.\r\n" +
		"[1700000000,100000] 64 Bytes von b: icmp_seq=1 ttl=64 Zeit=1,5 ms\r\n" +
		"[1700000000,500000] 64 Bytes von b: icmp_seq=3 ttl=64 Zeit=1,5 ms\r\n": "b 0.2: 1.5 NaN 1.5",
	`PING b.local (192.0.2.2): 56 data bytes
Request timeout for icmp_seq 0
12:00:01.123456 64 bytes from 192.0.2.2: icmp_seq=1 ttl=64 time=12.345 ms

--- b.local ping statistics ---
3 packets transmitted, 1 packets received, 66.7% packet loss`: "b.local 0: NaN 12.35 NaN",
	"PING6(56=40+8+8 bytes) fd00::1 --> fd00::2\n16 bytes from fd00::2, icmp_seq=0 hlim=64 time=0.1 ms": "fd00::2 0: 0.1",
	"64 bytes from b: seq=65535 ttl=64 time=1 ms\n64 bytes from b: seq=1 ttl=64 time=2 ms\n" +
		"70000 packets transmitted, 9 received, 0% loss": " 0: 1 NaN 2",
	"64 байта от b: icmp_seq=7 ttl=64 время=0,5 мс\n64 bytes from b: icmp_seq=8 ttl=64 time=0.": " 0: 0.5",
	"Pinging b with 32 bytes of data:\nReply from 192.0.2.2: bytes=32 time=12ms TTL=64\nRequest timed out.\n" +
		"Reply from fd00::2: time<1ms\n" +
		"    Minimum = 0ms, Maximum = 12ms, Average = 6ms": " 0: 12 NaN 1",
	"Pinging fe80::2%12 with 32 bytes of data:\nReply from fe80::2%12: Destination host unreachable.\n" +
		"Request timed out.\n": "fe80::2 0: NaN NaN",
	"Fri Jan  1 10:00:01 UTC 2027 Pinging 192.0.2.2 with 32 bytes of data:\nRichiesta scaduta.\n\n" +
		"Statistiche Ping per 192.0.2.2:\n" +
		"    Pacchetti: Trasmessi = 2, Ricevuti = 0, \n    Persi = 2 (100% persi),\n": "192.0.2.2 0: NaN NaN",
	"A note.\n\nRequest timed out.\nRespuesta desde 192.0.2.2: bytes=32 tiempo<1m TTL=64\n" +
		"PING: transmit failed, error code 1231.\n": " 0: NaN 1 NaN",
	"From 192.0.2.1 icmp_seq=1 Заданный узел недоступен\nicmp_seq=2 ttl=64 \xd7\xd2\xc5\xcd\xd1=3 \xcd\xd3": " 0: NaN 3",
}

func TestPingsOfManySystems(t *testing.T) {
	for text, want := range recordings {
		got, err := Parse("f", strings.NewReader(text))
		if err != nil || describe(got) != want {
			t.Errorf("got %q, %v; want %q", describe(got), err, want)
		}
	}
}

func TestALinuxPingThatLostAllIsAllLoss(t *testing.T) {
	const text = "PING b (192.0.2.2) 56(84) bytes of data.\n\n--- b ping statistics ---\n" +
		"3 packets transmitted, %d received, 100%% packet loss, time 2000ms\n"
	got, err := Parse("f", strings.NewReader(fmt.Sprintf(text, 0)))
	if err != nil || describe(got) != "b 1: NaN NaN NaN" || got.Notes != nil {
		t.Errorf("got %+v, %v", got, err)
	}
	_, err = Parse("f", strings.NewReader(fmt.Sprintf(text, 3)))
	if err == nil || !strings.Contains(err.Error(), "without -q") {
		t.Errorf("a quiet ping gave %v", err)
	}
}

// The lines of Windows: heading, reply, timeout, the summary's heading, its counts, and its times.
var windowsLanguages = []struct {
	codePage encoding.Encoding
	lines    [6]string
}{
	{charmap.CodePage437, [6]string{"Pinging b [192.0.2.2] with 32 bytes of data:",
		"Reply from 192.0.2.2: bytes=32 time=%dms TTL=57", "Request timed out.",
		"Ping statistics for 192.0.2.2:", "    Packets: Sent = %d, Received = %d, Lost = %d (10%% loss),",
		"Approximate round trip times in milli-seconds:\n    Minimum = 1ms, Maximum = 2ms, Average = 1ms"}},
	{charmap.CodePage850, [6]string{"Ping wird ausgeführt für 2001:db8:10:20:30::2 mit 32 Bytes Daten:",
		"Antwort von 2001:db8:10:20:30::2: Zeit=%dms ", "Zeitüberschreitung der Anforderung.",
		"Ping-Statistik für 2001:db8:10:20:30::2:",
		"    Pakete: Gesendet = %d, Empfangen = %d, Verloren = %d\n    (10%% Verlust),",
		"Ca. Zeitangaben in Millisek.:\n    Minimum = 1ms, Maximum = 2ms, Mittelwert = 1ms"}},
	{charmap.CodePage850, [6]string{"Envoi d'une requête 'Ping'  192.0.2.2 avec 32 octets de données\u00a0:",
		"Réponse de 192.0.2.2\u00a0: octets=32 temps=%d ms TTL=57", "Délai d'attente de la demande dépassé.",
		"Statistiques Ping pour 192.0.2.2:", "    Paquets\u00a0: envoyés = %d, reçus = %d, perdus = %d (perte 10%%),",
		"Durée approximative des boucles en millisecondes :\n    Minimum = 1ms, Maximum = 2ms, Moyenne = 1ms"}},
	{charmap.CodePage866, [6]string{"Обмен пакетами с 192.0.2.2 по с 32 байтами данных:",
		"Ответ от 192.0.2.2: число байт=32 время=%dмс TTL=57", "Превышен интервал ожидания для запроса.",
		"Статистика Ping для 192.0.2.2:", "    Пакетов: отправлено = %d, получено = %d, потеряно = %d\n    (10%% потерь)",
		"Приблизительное время приема-передачи в мс:\n    Минимальное = 1мсек, Максимальное = 2 мсек, Среднее = 1 мсек"}},
	{japanese.ShiftJIS, [6]string{"192.0.2.2 に ping を送信しています 32 バイトのデータ:",
		"192.0.2.2 からの応答: バイト数 =32 時間 =%dms TTL=57", "要求がタイムアウトしました。",
		"192.0.2.2 の ping 統計:", "    パケット数: 送信 = %d、受信 = %d、損失 = %d (10%% の損失)、",
		"ラウンド トリップの概算時間 (ミリ秒):\n    最小 = 1ms、最大 = 2ms、平均 = 1ms"}},
	{simplifiedchinese.GBK, [6]string{"正在 Ping 192.0.2.2 具有 32 字节的数据:", "来自 192.0.2.2 的回复: 字节=32 时间=%dms TTL=57", "请求超时。",
		"192.0.2.2 的 Ping 统计信息:", "    数据包: 已发送 = %d，已接收 = %d，丢失 = %d (10%% 丢失)，",
		"往返行程的估计时间(以毫秒为单位):\n    最短 = 1ms，最长 = 2ms，平均 = 1ms"}},
}

func TestWindowsInAnyLanguageAndEncoding(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		language := rapid.SampledFrom(windowsLanguages).Draw(t, "language")
		milliseconds := rapid.SliceOfN(rapid.IntRange(0, 3), 1, 12).Draw(t, "trips")
		lines := []string{"", language.lines[0]}
		want := ""
		received := 0
		for _, trip := range milliseconds {
			if trip == 0 {
				lines = append(lines, language.lines[2])
				want += " NaN"
			} else {
				lines = append(lines, fmt.Sprintf(language.lines[1], trip))
				want += fmt.Sprint(" ", trip)
				received++
			}
		}
		sent := len(milliseconds)
		lines = append(lines, "", language.lines[3],
			fmt.Sprintf(language.lines[4], sent, received, sent-received), language.lines[5], "", "Sent to the help desk.")
		prefix := rapid.SampledFrom([]string{
			"", "03/04/2026 10:15:07 - ", "4/3/2026 9:15:07 PM - ",
			"[2026-03-04T10:15:07.123Z] ", "Wed 03/04/2026  9:15:07.12 ", "04.03.2026 10:15:07: ",
		}).Draw(t, "prefix")
		text := prefix + strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\r\n"+prefix)
		utf16 := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
		text, err := rapid.SampledFrom([]encoding.Encoding{language.codePage, unicode.UTF8, utf16}).Draw(t, "encoding").
			NewEncoder().String(text)
		if err != nil {
			t.Fatal(err)
		}
		got, err := Parse("f", strings.NewReader(text))
		if err != nil || !strings.HasSuffix(describe(got), "2 0:"+want) || got.Notes != nil {
			t.Fatalf("got %q, %q, %v; want %q", describe(got), got.Notes, err, want)
		}
	})
}

func TestLinesAndSummaryThatDisagreeAreSaid(t *testing.T) {
	const (
		heading, reply = "Pinging 192.0.2.2 with 32 bytes of data:\n", "Reply from 192.0.2.2: bytes=32 time=2ms TTL=57\n"
		summary        = "\nPing statistics for 192.0.2.2:\n    Packets: Sent = %d, Received = %d, Lost = 0 (0%% loss),\n"
	)
	for text, want := range map[string]string{
		heading + reply +
			fmt.Sprintf(summary, 5, 4): "says 5 sent and 4 received, but the file's lines show 1 and 1",
		heading + reply + "Reply from 192.0.2.1: Destination host unreachable.\n" +
			fmt.Sprintf(summary, 2, 2): "ICMP errors as replies (1 of them)",
		heading + reply + fmt.Sprintf(summary, 1, 1) + "Control-Break\nRequest timed out.\n" +
			reply + fmt.Sprintf(summary, 3, 2) + "Control-C\n^C\n": "",
		"PING b (192.0.2.2) 56(84) bytes of data.\nicmp_seq=1 time=1 ms\nicmp_seq=3 time=1 ms\n" +
			"3 packets transmitted, 3 received, 0% packet loss": "show 3 and 2",
	} {
		got, err := Parse("f", strings.NewReader(text))
		if err != nil || !strings.Contains(strings.Join(got.Notes, ""), want) || (want == "") != (got.Notes == nil) {
			t.Errorf("got %q, %v; want %q", got.Notes, err, want)
		}
	}
	_, err := Parse("f", strings.NewReader(strings.Repeat(heading+reply+fmt.Sprintf(summary, 1, 1), 2)))
	if !errors.Is(err, errSecondRun) {
		t.Errorf("two runs gave %v", err)
	}
}

func TestColoursAndNoBreakSpacesChangeNothing(t *testing.T) {
	for text, want := range recordings {
		for _, space := range []string{"\u00a0", "\x1b[0m \x1b[01;32m\x1b[K"} {
			got, err := Parse("f", strings.NewReader(strings.ReplaceAll(text, " ", space)))
			if err != nil || describe(got) != want {
				t.Errorf("with %q: got %q, %v; want %q", space, describe(got), err, want)
			}
		}
	}
}

func TestWhatIsNotOneRunIsRefused(t *testing.T) {
	const run = "PING b (192.0.2.2) 56(84) bytes of data.\nicmp_seq=1 time=1 ms\n"
	for text, want := range map[string]string{
		"":                         "holds no reply",
		"hello\n":                  "holds no reply",
		run + run:                  "f:3: a second run",
		strings.Repeat("x", 1<<17): "too long",
	} {
		_, err := Parse("f", strings.NewReader(text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestWhatPingWritesIsReadBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		micros := rapid.SliceOfN(rapid.IntRange(0, 3000), 1, 50).Draw(t, "trips")
		first := rapid.SampledFrom([]int{0, 1, 65520}).Draw(t, "first")
		micros[0] = 1
		micros[len(micros)-1] = 1
		var text string
		for i, trip := range micros {
			if trip > 0 {
				text += fmt.Sprintf("64 bytes from b: icmp_seq=%d ttl=1 time=%d%s%03d ms\n",
					uint16(first+i), trip/1000, rapid.SampledFrom([]string{".", ","}).Draw(t, "point"), trip%1000)
			}
		}
		got, err := Parse("f", strings.NewReader(text))
		for i, trip := range micros {
			if err != nil || len(got.Trips) != len(micros) || math.IsNaN(got.Trips[i]) != (trip == 0) ||
				math.Abs(got.Trips[i]*1e6-float64(trip)) > 1e-6 {
				t.Fatalf("got %v, %v", got, err)
			}
		}
	})
}

func FuzzParse(f *testing.F) {
	for text := range recordings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		recording, err := Parse("f", strings.NewReader(text))
		if err == nil && len(recording.Trips) < 1000 {
			_, err := json.Marshal(recording.Result(""))
			if err != nil {
				t.Fatal(err)
			}
		}
	})
}
