// Has ImageJ write RoiSet.zip, and fill the same shapes into filled.png, for the tests to compare.
// java -Djava.awt.headless=true -cp ij.jar WriteRois.java
import ij.gui.*;
import ij.io.RoiEncoder;
import ij.process.ByteProcessor;
import java.io.*;
import java.util.zip.*;

public class WriteRois {
    public static void main(String[] args) throws IOException {
        Roi wide = new Line(10, 80, 50, 80);
        wide.setStrokeWidth(5);
        Roi[] rois = {
            new Roi(4, 6, 20, 10),
            new OvalRoi(30, 4, 25, 16),
            new PolygonRoi(new int[] {60, 90, 71}, new int[] {5, 8, 30}, 3, Roi.POLYGON),
            new ShapeRoi(new Roi(5, 30, 30, 30)).not(new ShapeRoi(new Roi(12, 38, 9, 11))),
            new Roi(45, 35, 30, 20, 12),
            new Line(85, 40, 85, 70),
            new PointRoi(new int[] {100, 110}, new int[] {10, 21}, 2),
            wide,
            new Roi(95, 60, 12, 9),
        };
        ByteProcessor filled = new ByteProcessor(120, 96);
        try (ZipOutputStream zip = new ZipOutputStream(new FileOutputStream("RoiSet.zip"))) {
            for (int i = 0; i < rois.length; i++) {
                // The last has the kind of name that the ROI Manager gives, and a group.
                String name = i == 8 ? "0064-0101" : (i % 2 == 0 ? "pore-" : "matrix-") + i;
                rois[i].setName(name);
                rois[i].setGroup(i + 1);
                zip.putNextEntry(new ZipEntry(name + ".roi"));
                zip.write(RoiEncoder.saveAsByteArray(rois[i]));
                for (java.awt.Point point : rois[i].getContainedPoints()) {
                    filled.set(point.x, point.y, i + 1);
                }
            }
        }
        javax.imageio.ImageIO.write(filled.getBufferedImage(), "png", new File("filled.png"));
    }
}
