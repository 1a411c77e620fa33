// A square that turns, with `stalls MS,..` on the GUI thread or with `rests SECONDS` between turns.
// sessions.sh explains the log.
import QtQuick

Window {
    id: scene

    readonly property var words: Qt.application.arguments
    readonly property string act: words[words.length - 2]
    readonly property var numbers: words[words.length - 1].split(",").map(Number)
    readonly property int leadInMs: 5000
    readonly property int recoveryMs: 600
    property int frames: 0
    property int turns: 0
    property real begunMs: 0
    property real turnedMs: 0

    function begin(): void {
        let totalMs = numbers[0] * 1000;
        if (act === "stalls")
            totalMs = numbers.reduce((sum, length) => sum + length + recoveryMs, 0);
        console.log(`lab: act ${act} ${Math.ceil((leadInMs + totalMs) / 1000)}`);
        begunMs = Date.now();
        endless.running = act === "stalls";
        after(leadInMs);
    }

    function after(milliseconds: int): void {
        timer.interval = milliseconds;
        timer.restart();
    }

    function stall(): void {
        if (turns === numbers.length) {
            console.log(`lab: wanted ${begunMs} ${Date.now()}`);
            console.log("lab: done stalls");
            return;
        }
        const start = Date.now();
        const end = start + numbers[turns++];
        while (Date.now() < end) {
            for (let count = 0; count < 5000; count++) {}
        }
        console.log(`lab: cpu ${start} ${Date.now()}`);
        after(recoveryMs);
    }

    function turn(): void {
        turnedMs = Date.now();
        if (turnedMs < begunMs + leadInMs + numbers[0] * 1000)
            brief.start();
        else
            console.log("lab: done rests");
    }

    width: 64
    height: 64
    visible: true
    onFrameSwapped: if (++frames === 60) begin()

    Rectangle {
        id: square

        anchors.centerIn: parent
        width: 32
        height: 32
        color: "teal"
    }

    NumberAnimation {
        id: endless

        target: square
        property: "rotation"
        from: 0
        to: 360
        duration: 1500
        loops: Animation.Infinite
        running: true
    }

    NumberAnimation {
        id: brief

        target: square
        property: "rotation"
        from: 0
        to: 80
        duration: 250
        onFinished: {
            console.log(`lab: wanted ${scene.turnedMs} ${Date.now()}`);
            scene.after(50 + scene.turns++ * 377 % 951);
        }
    }

    Timer {
        id: timer

        onTriggered: scene.act === "stalls" ? scene.stall() : scene.turn()
    }
}
